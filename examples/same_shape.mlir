// Whether a dense matrix has the shape of a sparse one, of which the caller passes only the shape.
#csr = #sparse_tensor.encoding<{map = (i, j) -> (i : dense, j : compressed)}>
func.func @same_shape(%x: tensor<?x?xf32>, %sparse: tensor<?x?xf32, #csr>) -> i1 {
  %same = sluice.is_same_shape %x, %sparse : tensor<?x?xf32>, tensor<?x?xf32, #csr>
  return %same : i1
}
