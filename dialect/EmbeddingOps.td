include "Dialect.td"

def Sluice_BagMode : I32Enum<"BagMode", "how a bag is pooled", [
    I32EnumCase<"Sum", 0, "sum">, I32EnumCase<"Mean", 1, "mean">, I32EnumCase<"Max", 2, "max">]> {
  let cppNamespace = "::sluice";
}
def Sluice_BagModeAttr : EnumAttr<Sluice_Dialect, Sluice_BagMode, "bag_mode">;

def Sluice_EmbeddingOp : Sluice_GraphOp<"embedding"> {
  let summary = "Looks up rows of a table";
  let description = [{
    `result[p..., :] = table[ids[p...], :]`, for ids of any rank and a table of any element type.
    An id outside `[0, rows)` is an error, negative ones included.

    `padding_idx` counts from the end if negative. It changes the result only together with
    `zero_padding_output`, which gives zeros for that id in place of the stored row.

    With `max_norm`, a row whose `norm_type`-norm `n` is above it is scaled by
    `max_norm / (n + 1e-7)` as it is read. The table does not change.

    - (C1) `rank(table) == 2`.
    - (C2) `-rows <= padding_idx < rows`.
    - (C3) `max_norm >= 0`, `norm_type > 0` (infinity is allowed), and the table is float.
    - (C4) `zero_padding_output` needs `padding_idx`.

    ```mlir
    func.func @lookup(%table: tensor<?x64xf32>, %ids: tensor<?x8xi64>) -> tensor<?x8x64xf32> {
      %rows = sluice.embedding %table[%ids]
          : (tensor<?x64xf32>, tensor<?x8xi64>) -> tensor<?x8x64xf32>
      return %rows : tensor<?x8x64xf32>
    }
    ```
  }];
  let arguments = (ins
    Sluice_Tensor:$table,
    Sluice_IdTensor:$ids,
    OptionalAttr<Sluice_IntAttr>:$padding_idx,
    UnitAttr:$zero_padding_output,
    OptionalAttr<Sluice_RealAttr>:$max_norm,
    DefaultValuedOptionalAttr<Sluice_RealAttr, "2.0">:$norm_type);
  let results = (outs Sluice_Tensor:$result);
  let assemblyFormat = "$table `[` $ids `]` attr-dict `:` functional-type(operands, results)";
  let hasFolder = 1;
}

def Sluice_EmbeddingBagOp : Sluice_GraphOp<"embedding_bag", [AttrSizedOperandSegments]> {
  let summary = "Pools bags of table rows by sum, mean or max";
  let description = [{
    Row `b` of the result pools the table rows that the ids of bag `b` name. With 2-D ids, bag `b`
    is `ids[b, :]`. With 1-D ids it is `ids[offsets[b] : offsets[b + 1]]`; the last bag ends with
    the ids, and with `include_last_offset` that end is the last entry of `offsets`.

    Ids equal to `padding_idx` are skipped, and `mean` does not count them. A bag with nothing left
    gives zeros in every mode. `weights` scales each row of a sum; a weight of 0 does not skip its
    row. `max` starts from the first row and takes a later value only if it is greater, so a NaN
    survives only in first place. `padding_idx`, `max_norm` and the range of ids are as in
    `sluice.embedding`.

    It is an error if the offsets do not start at 0, fall, or pass the number of ids; or if an
    included last offset is not the number of ids.

    - (C1) to (C3) as in `sluice.embedding`.
    - (C4) 1-D ids come with 1-D offsets, and 2-D ids with none.
    - (C5) With `include_last_offset`, offsets are not empty.
    - (C6) `weights` needs mode `sum`, the shape of the ids and the element type of the table.

    ```mlir
    func.func @pool(%table: tensor<?x64xf32>, %ids: tensor<?xi64>, %offsets: tensor<?xi32>,
                    %w: tensor<?xf32>) -> tensor<?x64xf32> {
      %bags = sluice.embedding_bag sum %table[%ids] offsets %offsets weights %w {padding_idx = 0}
          : (tensor<?x64xf32>, tensor<?xi64>, tensor<?xi32>, tensor<?xf32>) -> tensor<?x64xf32>
      return %bags : tensor<?x64xf32>
    }
    ```
  }];
  let arguments = (ins
    Sluice_BagModeAttr:$mode,
    Sluice_FloatTensor:$table,
    Sluice_IdTensor:$ids,
    Optional<Sluice_IdTensor>:$offsets,
    Optional<Sluice_FloatTensor>:$weights,
    UnitAttr:$include_last_offset,
    OptionalAttr<Sluice_IntAttr>:$padding_idx,
    OptionalAttr<Sluice_RealAttr>:$max_norm,
    DefaultValuedOptionalAttr<Sluice_RealAttr, "2.0">:$norm_type);
  let results = (outs Sluice_FloatTensor:$result);
  let assemblyFormat = [{
    `` $mode $table `[` $ids `]` (`offsets` $offsets^)? (`weights` $weights^)? attr-dict
    `:` functional-type(operands, results)
  }];
  let hasFolder = 1;
}
