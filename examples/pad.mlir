// Mirrors the border of each row: [1, 2, 3, 4] becomes [3, 2, 1, 2, 3, 4, 3].
func.func @pad(%x: tensor<?x?xf32>) -> tensor<?x?xf32> {
  %y = sluice.pad reflect %x low [0, 2] high [0, 1] : tensor<?x?xf32> -> tensor<?x?xf32>
  return %y : tensor<?x?xf32>
}
