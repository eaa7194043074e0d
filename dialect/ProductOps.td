// Matrix products on a CPU. A graph spells them in `linalg`, and they are raised to these ops.
include "KernelOps.td"

def Sluice_MatrixTensor : RankedTensorOf<[Sluice_Float, I32]>;

def Sluice_ProductOp : Sluice_PartOp<"product"> {
  let summary = "Multiplies each row of `lhs` by a matrix";
  let description = [{
    The last two axes of `rhs` are a matrix, or with `transposed` its transpose. Its other axes are a
    batch, which the first axes of `lhs` match. With `packed_columns`, it is the result of
    `sluice.pack_panels` for a matrix of that width. The result has the accumulation type of `lhs`.

    Or `lhs` has unsigned bytes, and each i32 of `rhs` holds the four signed bytes that meet four
    neighbours of those. The sums are then exact, in i32.
  }];
  let arguments = (ins RankedTensorOf<[Sluice_Float, I8]>:$lhs, Sluice_MatrixTensor:$rhs,
                       UnitAttr:$transposed, OptionalAttr<Sluice_IntAttr>:$packed_columns);
  let results = (outs Sluice_MatrixTensor:$result);
  let moreDeclarations = [{
    int64_t getBatchRank() { return getPackedColumns() ? 0 : rankOf(getRhs()) - 2; }
  }];
}

def Sluice_PackPanelsOp : Sluice_PartOp<"pack_panels"> {
  let summary = "Cuts a matrix into panels of 16 columns, in the order that a product reads them";
  let description = [{ The columns that fill up the last panel are unspecified. }];
  let arguments = (ins Sluice_MatrixTensor:$matrix, UnitAttr:$transposed);
  let results = (outs Sluice_MatrixTensor:$result);
}

def Sluice_QuantizeRowsOp : Sluice_PartOp<"quantize_rows"> {
  let summary = "Rounds each row to unsigned bytes, with a scale of its own";
  let description = [{
    An element is about `scale * (code - zero)`. `total` is the row's sum of `code - zero`. The codes
    are filled up to a multiple of four. A row that is not finite gets a scale that is not.
  }];
  let arguments = (ins Sluice_FloatTensor:$input);
  let results = (outs RankedTensorOf<[I8]>:$codes, RankedTensorOf<[F32]>:$scale,
                      RankedTensorOf<[F32]>:$zero, RankedTensorOf<[F32]>:$total);
}

def Sluice_PairDotsOp : Sluice_PartOp<"pair_dots"> {
  let summary = "The dot products of all pairs of the `count` vectors that make up a row";
  let description = [{
    They are the lower or the `upper` triangle of the vectors' Gram matrix, row by row, with or
    without its `diagonal`.
  }];
  let arguments = (ins Sluice_FloatTensor:$input, Sluice_IntAttr:$count, UnitAttr:$upper,
                       UnitAttr:$diagonal);
  let results = (outs Sluice_FloatTensor:$result);
}

// A block starts `offset` elements into its buffer. Its rows, or its panels, are `stride` apart.
class Sluice_Block<string name, list<SideEffect> effects> {
  dag operands = !dag(ins, [Arg<AnyMemRef, "", effects>], [name]);
  dag place = !dag(ins, [Index, Index], [name # "_offset", name # "_stride"]);
  dag all = !con(operands, place);
  string format = " $" # name # " `[` $" # name # "_offset `by` $" # name # "_stride `]` ";
}

def Sluice_MultiplyBlockOp : Sluice_KernelStageOp<"multiply_block"> {
  let summary = "Multiplies a few rows by a few panels";
  let description = [{
    Each result is one chain of `depth` fused multiply-adds, or of dot products of four bytes. It is
    stored in `sums`, or if `adds` added to them. `ahead` has the panels that come next. They are
    prefetched, and need not exist. The steps say how far each link of a chain moves in `lhs`, `rhs`
    and `ahead`.
  }];
  defvar lhs = Sluice_Block<"lhs", [MemRead]>;
  defvar rhs = Sluice_Block<"rhs", [MemRead]>;
  defvar sums = Sluice_Block<"sums", [MemRead, MemWrite]>;
  defvar ahead = Sluice_Block<"ahead", [MemRead]>;
  let arguments = !con(lhs.all, rhs.all, sums.all, ahead.all,
                       (ins Index:$lhs_step, Index:$rhs_step, Index:$ahead_step, Index:$rows,
                            Index:$depth, Index:$panels, I1:$adds));
  let assemblyFormat = lhs.format # "`times`" # rhs.format # "`into`" # sums.format # [{
    `rows` $rows `depth` $depth `panels` $panels `adds` $adds `ahead` }] # ahead.format # [{
    `steps` $lhs_step `,` $rhs_step `,` $ahead_step attr-dict
    `:` type($lhs) `,` type($rhs) `,` type($sums) `,` type($ahead)
  }];
}

def Sluice_TransposeBlockOp : Sluice_KernelStageOp<"transpose_block"> {
  let summary = "Makes each of a few rows a column of panels";
  let description = [{ The last row also fills up the last panel. }];
  defvar source = Sluice_Block<"source", [MemRead]>;
  defvar panels = Sluice_Block<"panels", [MemWrite]>;
  let arguments = !con(source.all, panels.all, (ins Index:$rows, Index:$depth));
  let assemblyFormat = source.format # "`into`" # panels.format # [{
    `rows` $rows `depth` $depth attr-dict `:` type($source) `,` type($panels)
  }];
}
