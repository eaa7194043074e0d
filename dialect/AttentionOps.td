include "Dialect.td"

def Sluice_ZeroRows : I32Enum<"ZeroRows", "the queries that give zeros in place of NaN", [
    I32EnumCase<"Blind", 0, "blind">, I32EnumCase<"None", 1, "none">,
    I32EnumCase<"Undefined", 2, "undefined">]> {
  let cppNamespace = "::sluice";
}
def Sluice_ZeroRowsAttr : EnumAttr<Sluice_Dialect, Sluice_ZeroRows, "zero_rows">;

defvar attentionArguments = (ins
  Sluice_FloatTensor:$query,
  Sluice_FloatTensor:$key,
  Sluice_FloatTensor:$value,
  Optional<RankedTensorOf<[Sluice_Float, I1]>>:$mask,
  Optional<Sluice_IdTensor>:$offsets,
  OptionalAttr<Sluice_RealAttr>:$scale,
  UnitAttr:$causal,
  UnitAttr:$grouped_heads,
  OptionalAttr<Sluice_RealAttr>:$masked_score,
  DefaultValuedOptionalAttr<Sluice_ZeroRowsAttr, "::sluice::ZeroRows::Blind">:$zero_rows);

def Sluice_AttentionOp : Sluice_GraphOp<"attention", [AttrSizedOperandSegments]> {
  let summary = "Scaled dot-product attention, dense or ragged";
  let description = [{
    `softmax(scale * query * transpose(key) + mask) * value`, for a query `[..., L, D]`, a key
    `[..., S, D]` and a value `[..., S, E]`. `scale` defaults to `1 / sqrt(D)`. The scores never exist
    as a whole, so memory grows with the length and not with its square.

    With `causal`, query `i` sees the keys `j <= i`. `offsets` cut the rows of all three operands into
    sequences, and a query sees only the keys of its own. They start at 0, never fall, and end with
    `L`. No work is spent on what these two hide.

    `mask` is `[..., L, S]`, where any extent may be 1. A float is added to its score. `false` and
    `-inf` hide a key: its score becomes `masked_score`, by default `-inf`. With `offsets`, the mask
    has one more axis in front, for the sequence, and its last two count from that sequence's start.
    As in PyTorch, a `value` that is not finite may reach any query of its sequence.

    A *blind* query has no score above `-inf`, and gives zeros. With `zero_rows = none` it gives NaN,
    as a plain softmax does. With `undefined`, every query whose softmax has a NaN gives zeros.

    All float operands have a gradient. That of `mask` stores a number for each score.

    - (C1) `query`, `key` and `value` have one rank, 2 or more, and one element type.
    - (C2) `key` has the width of `query`, and the other extents of `value`.
    - (C3) Each leading extent of `key` is that of `query`, or 1. With `grouped_heads`, the last of
      them may be any divisor, and neighbouring heads of `query` then share one of `key`.
    - (C4) `offsets` has rank 1 and is not empty, and `L == S`.
    - (C5) Each extent of `mask` is that of the scores, or 1. With `offsets`, the last two are at
      least the longest sequence, or 1.

    ```mlir
    func.func @attend(%q: tensor<4x?x32xf32>, %k: tensor<4x?x32xf32>, %v: tensor<4x?x32xf32>,
                      %offsets: tensor<?xi64>) -> tensor<4x?x32xf32> {
      %y = sluice.attention %q, %k, %v offsets %offsets {causal}
          : (tensor<4x?x32xf32>, tensor<4x?x32xf32>, tensor<4x?x32xf32>, tensor<?xi64>)
          -> tensor<4x?x32xf32>
      return %y : tensor<4x?x32xf32>
    }
    ```
  }];
  let arguments = attentionArguments;
  let results = (outs Sluice_FloatTensor:$result);
  let assemblyFormat = [{
    $query `,` $key `,` $value (`mask` $mask^)? (`offsets` $offsets^)? attr-dict
    `:` functional-type(operands, results)
  }];
}

def Sluice_AttentionGradOp : Sluice_PartOp<"attention_grad", [AttrSizedOperandSegments]> {
  let summary = "The gradients of `sluice.attention`, in the accumulation type";
  let description = [{
    With `of_mask`, the last result is the mask's gradient before it is summed over the axes along
    which the mask is broadcast.
  }];
  let arguments = !con(attentionArguments, (ins Sluice_FloatTensor:$grad, UnitAttr:$of_mask));
  let results = (outs Sluice_FloatTensor:$query_grad, Sluice_FloatTensor:$key_grad,
                      Sluice_FloatTensor:$value_grad, Optional<Sluice_FloatTensor>:$score_grads);
}
