// Ragged data: the rows of all sequences in one tensor, and the offsets at which they start.
include "EmbeddingOps.td"
include "KernelOps.td"

def Sluice_JaggedToPaddedOp : Sluice_GraphOp<"jagged_to_padded_dense"> {
  let summary = "Gives each sequence the same length, by padding or cutting it";
  let description = [{
    Sequence `b` is `values[offsets[b] : offsets[b + 1]]`. For values `[T, ...]` the result is
    `[B, length, ...]`, with `fill`, or zeros, after the end of each sequence. It is an error if the
    offsets do not start at 0, fall, or do not end with `T`. Rows that are cut off get a gradient of 0.

    - (C1) `values` has rank 1 or more.
    - (C2) `offsets` has rank 1, and is not empty.
    - (C3) `fill` has the element type of `values`, without a sign.

    ```mlir
    func.func @pad(%values: tensor<?x64xf32>, %offsets: tensor<?xi64>, %n: index) -> tensor<?x?x64xf32> {
      %y = sluice.jagged_to_padded_dense %values offsets %offsets length %n
          : (tensor<?x64xf32>, tensor<?xi64>, index) -> tensor<?x?x64xf32>
      return %y : tensor<?x?x64xf32>
    }
    ```
  }];
  let arguments = (ins Sluice_Tensor:$values, Sluice_IdTensor:$offsets, Index:$length,
                       Optional<Sluice_Element>:$fill);
  let results = (outs Sluice_Tensor:$result);
  let assemblyFormat = [{
    $values `offsets` $offsets `length` $length (`fill` $fill^)? attr-dict
    `:` functional-type(operands, results)
  }];
}

def Sluice_DenseToJaggedOp : Sluice_GraphOp<"dense_to_jagged"> {
  let summary = "Drops the padding after each sequence";
  let description = [{
    The reverse of `sluice.jagged_to_padded_dense`: `[B, L, ...]` becomes `[total, ...]`. A sequence
    that is longer than `L` ends with zeros. The last offset must be `total`.

    - (C1) `dense` has rank 2 or more.
    - (C2) `offsets` has rank 1, and `B + 1` entries.

    ```mlir
    func.func @pack(%x: tensor<?x?x64xf32>, %offsets: tensor<?xi64>, %n: index) -> tensor<?x64xf32> {
      %y = sluice.dense_to_jagged %x offsets %offsets total %n
          : (tensor<?x?x64xf32>, tensor<?xi64>, index) -> tensor<?x64xf32>
      return %y : tensor<?x64xf32>
    }
    ```
  }];
  let arguments = (ins Sluice_Tensor:$dense, Sluice_IdTensor:$offsets, Index:$total);
  let results = (outs Sluice_Tensor:$result);
  let assemblyFormat = [{
    $dense `offsets` $offsets `total` $total attr-dict `:` functional-type(operands, results)
  }];
}

def Sluice_PoolSegmentsOp : Sluice_GraphOp<"pool_segments"> {
  let summary = "The sum, mean or maximum of the rows of each sequence";
  let description = [{
    `[T, ...]` becomes `[B, ...]`, with offsets as in `sluice.jagged_to_padded_dense`. An empty
    sequence gives zeros in every mode, as an empty bag does. `max` gives NaN if an element is one,
    and elements that tie share their gradient equally.

    - (C1) `values` has rank 1 or more.
    - (C2) `offsets` has rank 1, and is not empty.

    ```mlir
    func.func @pool(%x: tensor<?x64xf32>, %offsets: tensor<?xi64>) -> tensor<?x64xf32> {
      %y = sluice.pool_segments mean %x offsets %offsets
          : (tensor<?x64xf32>, tensor<?xi64>) -> tensor<?x64xf32>
      return %y : tensor<?x64xf32>
    }
    ```
  }];
  let arguments = (ins Sluice_BagModeAttr:$mode, Sluice_FloatTensor:$values, Sluice_IdTensor:$offsets);
  let results = (outs Sluice_FloatTensor:$result);
  let assemblyFormat = "`` $mode $values `offsets` $offsets attr-dict `:` functional-type(operands, results)";
}

def Sluice_TakeRowsOp : Sluice_PartOp<"take_rows"> {
  let summary = "Moves what lies under some positions of the first two axes, none of it twice";
  let description = [{
    Each id counts along those axes of `input` as if they were one. An id outside them gives zeros.
    The result has the axes of `ids`, and then the others of `input`. `room` stands for the first
    extent of `ids`.
  }];
  let arguments = (ins Sluice_Tensor:$input, Sluice_I64Tensor:$ids, Optional<Index>:$room);
  let results = (outs Sluice_Tensor:$result);
}

def Sluice_FindTokensOp : Sluice_PartOp<"find_tokens"> {
  let summary = "Numbers the places at which a mask `[B, L]` is true";
  let description = [{
    `offsets` `[B + 1]` cut these *tokens* into sequences. `numbers` `[B, L]` has the token at each
    place, and `places` `[B * L, 1]` the place of each token; their other entries are -1. `columns`
    `[B, L]` lists the positions of each sequence's tokens, and then zeros.
  }];
  let arguments = (ins RankedTensorOf<[I1]>:$mask);
  let results = (outs Sluice_I64Tensor:$offsets, Sluice_I64Tensor:$numbers, Sluice_I64Tensor:$places,
                      Sluice_I64Tensor:$columns);
}

def Sluice_TokenRoomOp : Sluice_KernelStageOp<"token_room", [Pure]> {
  let summary = "An extent of which only the start is in use";
  let description = [{
    It gives `size`. Along an axis with this extent, kernels stop at the last of the `offsets`, and
    the rest is unspecified. So memory depends on shapes alone, and work on the number of tokens.
  }];
  let arguments = (ins Index:$size, Sluice_I64Tensor:$offsets);
  let results = (outs Index:$room);
  let assemblyFormat = "$size `,` $offsets attr-dict `:` type($offsets)";
}
