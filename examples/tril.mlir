// Keeps the lower triangle of a matrix. The rest is not read, so a NaN there does no harm.
func.func @tril(%x: tensor<?x?xf32>) -> tensor<?x?xf32> {
  %y = sluice.tril %x : tensor<?x?xf32>
  return %y : tensor<?x?xf32>
}
