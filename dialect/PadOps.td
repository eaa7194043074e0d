#ifndef SLUICE_PAD_OPS_TD
#define SLUICE_PAD_OPS_TD

include "Dialect.td"

def Sluice_PadMode : I32Enum<"PadMode", "what a pad adds", [
    I32EnumCase<"Constant", 0, "constant">, I32EnumCase<"Reflect", 1, "reflect">,
    I32EnumCase<"Replicate", 2, "replicate">, I32EnumCase<"Circular", 3, "circular">]> {
  let cppNamespace = "::sluice";
}
def Sluice_PadModeAttr : EnumAttr<Sluice_Dialect, Sluice_PadMode, "pad_mode">;

def Sluice_PadOp : Sluice_GraphOp<"pad", [AttrSizedOperandSegments]> {
  let summary = "Extends or crops each axis";
  let description = [{
    Adds `low[a]` elements before axis `a` and `high[a]` after it, first axis first. An amount is a
    number or an `index` value, and a negative one crops. On `[1, 2, 3, 4]` with low 2 and high 3:

    | Mode | Result | Limit on an axis of `n` that grows |
    | --- | --- | --- |
    | `constant` | `0 0 1 2 3 4 0 0 0`, or `fill` for 0 | none |
    | `reflect` | `3 2 1 2 3 4 3 2 1` | each amount is below `n` |
    | `replicate` | `1 1 1 2 3 4 4 4 4` | `n >= 1` |
    | `circular` | `3 4 1 2 3 4 1 2 3` | an element is left after cropping |

    `reflect` and `replicate` read the input as it was before cropping. `circular` crops first, and
    wraps as often as it takes. An element's gradient is the sum over all places that read it.

    - (C1) There is one `low` and one `high` for each axis, each within 2^48 of zero.
    - (C2) An axis is cropped by at most its extent.
    - (C3) The limits of the table hold.
    - (C4) `fill` needs mode `constant`, and has the element type or its signless twin.

    ```mlir
    func.func @frame(%x: tensor<?x4xf32>, %n: index, %v: f32) -> tensor<?x6xf32> {
      %y = sluice.pad constant %x low [0, 3] high [%n, -1] fill %v : f32
          : tensor<?x4xf32> -> tensor<?x6xf32>
      return %y : tensor<?x6xf32>
    }
    ```
  }];
  let arguments = (ins
    Sluice_PadModeAttr:$mode,
    Sluice_Tensor:$input,
    Variadic<Index>:$low,
    Variadic<Index>:$high,
    DenseI64ArrayAttr:$static_low,
    DenseI64ArrayAttr:$static_high,
    Optional<Sluice_Element>:$fill);
  let results = (outs Sluice_Tensor:$result);
  let assemblyFormat = [{
    `` $mode $input `low` custom<DynamicIndexList>($low, $static_low)
    `high` custom<DynamicIndexList>($high, $static_high) (`fill` $fill^ `:` type($fill))?
    attr-dict `:` type($input) `->` type($result)
  }];
  let builders = [OpBuilder<(ins "::mlir::Type":$type, "PadMode":$mode, "::mlir::Value":$input,
    "::llvm::ArrayRef<::mlir::OpFoldResult>":$low, "::llvm::ArrayRef<::mlir::OpFoldResult>":$high,
    CArg<"::mlir::Value", "{}">:$fill)>];
  let moreDeclarations = [{
    ::llvm::SmallVector<::mlir::OpFoldResult> getMixedLow();
    ::llvm::SmallVector<::mlir::OpFoldResult> getMixedHigh();
  }];
  let hasFolder = 1;
  let hasCanonicalizeMethod = 1;
}

class Sluice_ZeroPadOp<int axes, string sides> : Sluice_GraphOp<"zero_pad" # axes # "d"> {
  let summary = "A spelling of `sluice.pad`: zeros around " # axes # "-D data";
  let description = [{
    `padding` is one amount for every side, or `[}] # sides # [{]`. It applies to the last axes,
    from the last one outwards; with `channels_last`, to the axes before the last. Negative amounts
    crop. Canonicalization turns the op into `sluice.pad`.

    - (C1) `padding` has one amount, or one for each side.
    - (C2) The input has the axes to pad.
    - The rules of `sluice.pad` hold.

    ```mlir
    func.func @margin(%x: tensor<?x?x?x?x3xf32>) -> tensor<?x?x?x?x3xf32> {
      %y = sluice.zero_pad}] # axes # [{d %x padding [1] {channels_last}
          : tensor<?x?x?x?x3xf32> -> tensor<?x?x?x?x3xf32>
      return %y : tensor<?x?x?x?x3xf32>
    }
    ```
  }];
  let arguments = (ins Sluice_Tensor:$input, DenseI64ArrayAttr:$padding, UnitAttr:$channels_last);
  let results = (outs Sluice_Tensor:$result);
  let assemblyFormat = "$input `padding` $padding attr-dict `:` type($input) `->` type($result)";
  let moreDeclarations = "static constexpr int64_t paddedAxes = " # axes # ";";
  let hasCanonicalizeMethod = 1;
}

def Sluice_ZeroPad1dOp : Sluice_ZeroPadOp<1, "left, right">;
def Sluice_ZeroPad2dOp : Sluice_ZeroPadOp<2, "left, right, top, bottom">;
def Sluice_ZeroPad3dOp : Sluice_ZeroPadOp<3, "left, right, top, bottom, front, back">;

#endif
