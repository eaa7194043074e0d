// The mean of each sentence's word vectors.
func.func @mean_bags(%ids: tensor<?xi64>, %offsets: tensor<?xi64>, %table: tensor<?x?xf32>)
    -> tensor<?x?xf32> {
  %y = sluice.embedding_bag mean %table[%ids] offsets %offsets
      : (tensor<?x?xf32>, tensor<?xi64>, tensor<?xi64>) -> tensor<?x?xf32>
  return %y : tensor<?x?xf32>
}
