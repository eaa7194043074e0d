// Questions about tensors, whose answers carry no gradient.
include "Dialect.td"

def Sluice_Tolerance : AnyTypeOf<[Sluice_Float, Sluice_FloatTensor], "float or tensor of floats">;

def Sluice_MatrixRankOp : Sluice_GraphOp<"matrix_rank", [AttrSizedOperandSegments]> {
  let summary = "Counts the singular values above a tolerance";
  let description = [{
    For each matrix in the last two axes, counts the singular values that are strictly above
    `max(atol, rtol * largest)`. With `hermitian`, only the lower triangle is read. The arithmetic
    is f64 for either input type.

    `atol` is 0 by default. `rtol` is `eps * max(M, N)` for the input's type, but 0 wherever
    `atol > 0`. `tol` stands for that `atol` and an `rtol` of 0. Each is a scalar, or a tensor that
    broadcasts with the leading axes and so may enlarge the result.

    It is an error if a matrix holds a NaN or an infinity, or if a tolerance is negative or NaN.

    - (C1) `rank(input) >= 2`.
    - (C2) `hermitian` needs square matrices.
    - (C3) `tol` excludes `atol` and `rtol`.
    - (C4) Counted from the last, the axes of the batch and the tolerances are equal or 1.

    ```mlir
    func.func @ranks(%x: tensor<?x8x8xf32>, %atol: f32) -> tensor<?xi64> {
      %rank = sluice.matrix_rank %x atol %atol : (tensor<?x8x8xf32>, f32) -> tensor<?xi64>
      return %rank : tensor<?xi64>
    }
    ```
  }];
  let arguments = (ins
    RankedTensorOf<[F32, F64]>:$input,
    Optional<Sluice_Tolerance>:$atol,
    Optional<Sluice_Tolerance>:$rtol,
    Optional<Sluice_Tolerance>:$tol,
    UnitAttr:$hermitian);
  let results = (outs Sluice_I64Tensor:$result);
  let assemblyFormat = [{
    $input (`atol` $atol^)? (`rtol` $rtol^)? (`tol` $tol^)? attr-dict
    `:` functional-type(operands, results)
  }];
}

def Sluice_IsSameShapeOp : Sluice_Op<"is_same_shape", [Pure]> {
  let summary = "Whether two tensors have the same rank and extents";
  let description = [{
    Either may be dense, or an argument with a `sparse_tensor` encoding such as COO or CSR. Element
    types and contents play no part, and nothing is broadcast. The op folds if the types decide it,
    and is otherwise decided at launch. A caller passes only the shape of a sparse argument.

    ```mlir
    #csr = #sparse_tensor.encoding<{map = (i, j) -> (i : dense, j : compressed)}>
    func.func @fits(%x: tensor<?x?xf32>, %y: tensor<?x3xf64, #csr>) -> i1 {
      %same = sluice.is_same_shape %x, %y : tensor<?x?xf32>, tensor<?x3xf64, #csr>
      return %same : i1
    }
    ```
  }];
  let arguments = (ins AnyRankedTensor:$lhs, AnyRankedTensor:$rhs);
  let results = (outs I1:$result);
  let assemblyFormat = "$lhs `,` $rhs attr-dict `:` type($lhs) `,` type($rhs)";
  let hasFolder = 1;
}
