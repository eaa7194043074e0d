include "Dialect.td"

def Sluice_ReduceKind : I32Enum<"ReduceKind", "how elements are combined", [
    I32EnumCase<"Sum", 0, "sum">, I32EnumCase<"Mean", 1, "mean">, I32EnumCase<"Max", 2, "max">,
    I32EnumCase<"Min", 3, "min">, I32EnumCase<"Prod", 4, "prod">]> {
  let cppNamespace = "::sluice";
}
def Sluice_ReduceKindAttr : EnumAttr<Sluice_Dialect, Sluice_ReduceKind, "reduce_kind">;

def Sluice_ReduceOp
    : Sluice_GraphOp<"reduce", [DeclareOpInterfaceMethods<SignedOperandsOpInterface>]> {
  let summary = "The sum, mean, largest, smallest or product over some axes";
  let description = [{
    `kind` is `sum`, `mean`, `max`, `min` or `prod`. It reduces `axes`, or all if there are none. With
    `keepdim`, the axes stay, with extent 1. The result has the type of the input, in which integers
    wrap. `is_unsigned` takes signless integers for unsigned, as `ui8` and the like are anyway.

    `max` and `min` give NaN if an element is one, and elements that tie share their gradient
    equally. Over no elements the kinds give 0, NaN, the lowest value, the highest value and 1.

    - (C1) The axes are distinct, and each is in `[-rank, rank)`.
    - (C2) `mean` needs floats, and `sum` no `i1`.
    - (C3) For `max` and `min`, none of the axes is empty, unless the op has `may_be_empty`.

    ```mlir
    func.func @pool(%x: tensor<?x?x64xf32>) -> tensor<?x64xf32> {
      %y = sluice.reduce mean %x {axes = array<i64: 1>} : tensor<?x?x64xf32> -> tensor<?x64xf32>
      return %y : tensor<?x64xf32>
    }
    ```
  }];
  let arguments = (ins
    Sluice_ReduceKindAttr:$kind,
    Sluice_Tensor:$input,
    OptionalAttr<DenseI64ArrayAttr>:$axes,
    UnitAttr:$keepdim,
    UnitAttr:$may_be_empty,
    UnitAttr:$is_unsigned);
  let results = (outs Sluice_Tensor:$result);
  let assemblyFormat = "`` $kind $input attr-dict `:` type($input) `->` type($result)";
}

def Sluice_SoftmaxOp
    : Sluice_GraphOp<"softmax", [AllTypesMatch<["input", "result"]>], /*traitsFixTypes=*/1> {
  let summary = "A softmax along any axis";
  let description = [{
    `exp(input - max) / sum(exp(input - max))` along `axis`. As in PyTorch, the result is NaN along a
    line that holds a NaN or `inf`, or nothing but `-inf`.

    - (C1) `axis` is in `[-rank, rank)`.

    ```mlir
    func.func @classes(%x: tensor<?x10x?xf32>) -> tensor<?x10x?xf32> {
      %y = sluice.softmax %x {axis = 1} : tensor<?x10x?xf32>
      return %y : tensor<?x10x?xf32>
    }
    ```
  }];
  let arguments = (ins Sluice_FloatTensor:$input, DefaultValuedOptionalAttr<Sluice_IntAttr, "-1">:$axis);
  let results = (outs Sluice_FloatTensor:$result);
  let assemblyFormat = "$input attr-dict `:` type($input)";
}
