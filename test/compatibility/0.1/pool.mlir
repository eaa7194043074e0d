func.func @pool(%table: tensor<?x4xf32>, %ids: tensor<?x2xi64>, %scale: tensor<4xf32>, %gain: f32)
    -> tensor<?x4xf32> {
  %bags = sluice.embedding_bag mean %table[%ids] {sparse}
      : (tensor<?x4xf32>, tensor<?x2xi64>) -> tensor<?x4xf32>
  %norms = sluice.layer_norm %bags scale %scale : (tensor<?x4xf32>, tensor<4xf32>) -> tensor<?x4xf32>
  %gains = tensor.splat %gain : tensor<4xf32>
  %all = linalg.broadcast ins(%gains : tensor<4xf32>) outs(%norms : tensor<?x4xf32>) dimensions = [0]
  %y = arith.mulf %norms, %all : tensor<?x4xf32>
  return %y : tensor<?x4xf32>
}
