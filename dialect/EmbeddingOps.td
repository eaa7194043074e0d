#ifndef SLUICE_EMBEDDING_OPS_TD
#define SLUICE_EMBEDDING_OPS_TD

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

    The table's gradient adds up the incoming rows of each id, and is zero for `padding_idx`. The
    scaling by `max_norm` is not differentiated. `scale_grad_by_freq` divides a row by the number of
    times that its id occurs. With `sparse`, the gradient is only the rows that were read.

    - (C1) `rank(table) == 2`.
    - (C2) `-rows <= padding_idx < rows`.
    - (C3) `max_norm >= 0`, `norm_type > 0` (infinity is allowed), and the table is float.
    - (C4) `zero_padding_output` needs `padding_idx`.
    - (C5) `sparse` excludes `scale_grad_by_freq`.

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
    DefaultValuedOptionalAttr<Sluice_RealAttr, "2.0">:$norm_type,
    UnitAttr:$scale_grad_by_freq,
    UnitAttr:$sparse);
  let results = (outs Sluice_Tensor:$result);
  let assemblyFormat = "$table `[` $ids `]` attr-dict `:` functional-type(operands, results)";
  let hasFolder = 1;
  let useCustomPropertiesEncoding = 1;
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
    survives only in first place. `padding_idx`, `max_norm`, the range of ids and the table's gradient
    are as in `sluice.embedding`. The gradient of `max` goes to the row that won each column, and
    that of a padding id's weight is zero.

    It is an error if the offsets do not start at 0, fall, or pass the number of ids; or if an
    included last offset is not the number of ids.

    - (C1) to (C3) as in `sluice.embedding`.
    - (C4) 1-D ids come with 1-D offsets, and 2-D ids with none.
    - (C5) With `include_last_offset`, offsets are not empty.
    - (C6) `weights` needs mode `sum`, the shape of the ids and the element type of the table.
    - (C7) `sparse` excludes `scale_grad_by_freq`, and mode `max` excludes both.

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
    DefaultValuedOptionalAttr<Sluice_RealAttr, "2.0">:$norm_type,
    UnitAttr:$scale_grad_by_freq,
    UnitAttr:$sparse);
  let results = (outs Sluice_FloatTensor:$result);
  let assemblyFormat = [{
    `` $mode $table `[` $ids `]` (`offsets` $offsets^)? (`weights` $weights^)? attr-dict
    `:` functional-type(operands, results)
  }];
  let hasFolder = 1;
  let useCustomPropertiesEncoding = 1;
}

def Sluice_Number : AnyTypeOf<[Sluice_Float, AnyIntOfWidths<[8, 16, 32, 64]>],
                              "float or 8/16/32/64-bit integer">;
def Sluice_AnyIdTensor : RankedTensorOf<[AnyIntOfWidths<[8, 16, 32, 64]>]>;

def Sluice_ScaledEmbeddingOp : Sluice_GraphOp<"scaled_embedding",
    [AttrSizedOperandSegments, DeclareOpInterfaceMethods<SignedOperandsOpInterface>]> {
  let summary = "Adds scaled rows of two tables";
  let description = [{
    `result[p..., :] = alpha1 * table1[i1[p...], :] + alpha2 * table2[i2[p...], :]`, in one kernel.
    The second term is optional, and an alpha that is left out is 1. An alpha of 0 is an ordinary
    factor. Floats round once; integers wrap. Ids have any integer type, and are checked as in
    `sluice.embedding`. `unsigned_ids` reads signless ids as unsigned.

    - (C1) The tables have rank 2, one width and one element type.
    - (C2) The ids have one shape and one element type.
    - (C3) An alpha is a float for float tables, and an integer for the others. An unsigned one is no
      narrower than the tables.
    - (C4) `table2` and `i2` come together, and `alpha2` needs them.

    ```mlir
    func.func @tokens(%words: tensor<?x64xf16>, %ids: tensor<?xui16>, %places: tensor<?x64xf16>,
                      %positions: tensor<?xui16>, %alpha: f32) -> tensor<?x64xf16> {
      %y = sluice.scaled_embedding %words[%ids] times %alpha plus %places[%positions]
          : (tensor<?x64xf16>, tensor<?xui16>, f32, tensor<?x64xf16>, tensor<?xui16>)
          -> tensor<?x64xf16>
      return %y : tensor<?x64xf16>
    }
    ```
  }];
  let arguments = (ins
    RankedTensorOf<[Sluice_Number]>:$table1,
    Sluice_AnyIdTensor:$i1,
    Optional<Sluice_Number>:$alpha1,
    Optional<RankedTensorOf<[Sluice_Number]>>:$table2,
    Optional<Sluice_AnyIdTensor>:$i2,
    Optional<Sluice_Number>:$alpha2,
    UnitAttr:$unsigned_ids);
  let results = (outs RankedTensorOf<[Sluice_Number]>:$result);
  let assemblyFormat = [{
    $table1 `[` $i1 `]` (`times` $alpha1^)? (`plus` $table2^ `[` $i2 `]` (`times` $alpha2^)?)?
    attr-dict `:` functional-type(operands, results)
  }];
}

#endif
