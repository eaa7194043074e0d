// A whole ranker. Dense features pass through two layers, and join a user's pooled history and the
// item's row. Two more layers give a score. The arguments that are weights are bound once.
!x16 = tensor<?x16xf32>
!x32 = tensor<?x32xf32>
!x96 = tensor<?x96xf32>
!x256 = tensor<?x256xf32>
!table = tensor<100000x32xf32>

func.func @ranker(%dense: !x16, %history: tensor<?x20xi64>, %item: tensor<?xi64>,
                  %histories: !table {sluice.weight}, %items: !table {sluice.weight},
                  %w1: tensor<16x256xf32> {sluice.weight}, %w2: tensor<256x32xf32> {sluice.weight},
                  %w3: tensor<96x256xf32> {sluice.weight}, %w4: tensor<256xf32> {sluice.weight})
    -> tensor<?xf32> {
  %first = arith.constant 0 : index
  %batch = tensor.dim %dense, %first : !x16
  %zero = arith.constant 0.0 : f32
  %zeros1 = tensor.splat %zero[%batch] : tensor<?xf32>
  %zeros32 = tensor.splat %zero[%batch] : !x32
  %zeros256 = tensor.splat %zero[%batch] : !x256

  %sums1 = linalg.matmul ins(%dense, %w1 : !x16, tensor<16x256xf32>) outs(%zeros256 : !x256) -> !x256
  %layer1 = arith.maximumf %sums1, %zeros256 : !x256
  %own = linalg.matmul ins(%layer1, %w2 : !x256, tensor<256x32xf32>) outs(%zeros32 : !x32) -> !x32

  %pooled = sluice.embedding_bag mean %histories[%history] : (!table, tensor<?x20xi64>) -> !x32
  %row = sluice.embedding %items[%item] : (!table, tensor<?xi64>) -> !x32
  %features = tensor.concat dim(1) %own, %pooled, %row : (!x32, !x32, !x32) -> !x96

  %sums3 = linalg.matmul ins(%features, %w3 : !x96, tensor<96x256xf32>) outs(%zeros256 : !x256) -> !x256
  %layer3 = arith.maximumf %sums3, %zeros256 : !x256
  %score = linalg.matvec ins(%layer3, %w4 : !x256, tensor<256xf32>) outs(%zeros1 : tensor<?xf32>)
      -> tensor<?xf32>
  return %score : tensor<?xf32>
}
