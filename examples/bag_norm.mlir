// Pools bags of table rows and normalises each: one kernel, with no tensor in between.
func.func @bag_norm(%ids: tensor<?xi64>, %offsets: tensor<?xi64>, %table: tensor<?x128xf32>,
                    %scale: tensor<128xf32>, %bias: tensor<128xf32>) -> tensor<?x128xf32> {
  %bags = sluice.embedding_bag sum %table[%ids] offsets %offsets
      : (tensor<?x128xf32>, tensor<?xi64>, tensor<?xi64>) -> tensor<?x128xf32>
  %y = sluice.layer_norm %bags scale %scale bias %bias
      : (tensor<?x128xf32>, tensor<128xf32>, tensor<128xf32>) -> tensor<?x128xf32>
  return %y : tensor<?x128xf32>
}
