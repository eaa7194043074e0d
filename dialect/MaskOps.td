include "Dialect.td"

class Sluice_TriangleOp<string mnemonic, string side, string relation>
    : Sluice_GraphOp<mnemonic, [AllTypesMatch<["input", "result"]>], /*traitsFixTypes=*/1> {
  let summary = "Zeroes the elements " # side # " a diagonal";
  let description = [{
    Keeps `input[..., i, j]` where `j - i }] # relation # [{ diagonal`. Every other element is zero,
    even a NaN, and is not read. The diagonal is any 64-bit number or an `index` value; the default
    is 0.

    - (C1) `rank(input) >= 2`.

    ```mlir
    func.func @mask(%scores: tensor<?x4x4xf32>) -> tensor<?x4x4xf32> {
      %y = sluice.}] # mnemonic # [{ %scores diagonal -1 : tensor<?x4x4xf32>
      return %y : tensor<?x4x4xf32>
    }
    ```
  }];
  let arguments = (ins
    Sluice_Tensor:$input,
    Optional<Index>:$diagonal,
    DefaultValuedOptionalAttr<Sluice_IntAttr, "0">:$static_diagonal);
  let results = (outs Sluice_Tensor:$result);
  let assemblyFormat = [{
    $input `` custom<Diagonal>($diagonal, $static_diagonal) attr-dict `:` type($input)
  }];
  let moreDeclarations = [{
    ::mlir::OpFoldResult getMixedDiagonal() {
      if (getDiagonal())
        return getDiagonal();
      return ::mlir::Builder(getContext()).getIndexAttr(getStaticDiagonal());
    }
  }];
  let hasFolder = 1;
}

def Sluice_TrilOp : Sluice_TriangleOp<"tril", "above", "<=">;
def Sluice_TriuOp : Sluice_TriangleOp<"triu", "below", ">=">;

def Sluice_CausalSoftmaxOp
    : Sluice_GraphOp<"causal_softmax", [AllTypesMatch<["input", "result"]>], /*traitsFixTypes=*/1> {
  let summary = "A softmax over the columns that each row may see";
  let description = [{
    Row `i` of each `M x N` matrix sees the columns `j <= i + N - M`. So the mask is aligned at the
    bottom right, as a cache of keys needs. With a `diagonal`, it sees `j <= i + diagonal`. The
    other columns are not read, and give exactly 0. A visible NaN or +infinity, or nothing but
    -infinity, makes the visible part NaN.

    - (C1) `rank(input) >= 2`.
    - (C2) Without a `diagonal`, `N >= M`.

    ```mlir
    func.func @attend(%scores: tensor<?x?x?xf32>) -> tensor<?x?x?xf32> {
      %y = sluice.causal_softmax %scores : tensor<?x?x?xf32>
      return %y : tensor<?x?x?xf32>
    }
    ```
  }];
  let arguments = (ins Sluice_FloatTensor:$input, Optional<Index>:$diagonal);
  let results = (outs Sluice_FloatTensor:$result);
  let assemblyFormat = "$input (`diagonal` $diagonal^)? attr-dict `:` type($input)";
}

def Sluice_CausalSoftmaxGradOp : Sluice_PartOp<"causal_softmax_grad"> {
  let summary = "The gradient of `sluice.causal_softmax`, which also skips the masked columns";
  let arguments = (ins Sluice_FloatTensor:$input, Sluice_FloatTensor:$grad,
                       Optional<Index>:$diagonal);
  let results = (outs Sluice_FloatTensor:$result);
}
