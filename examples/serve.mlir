// Three packed tables and a norm in one kernel. `examples/cpp/serve.cpp` calls it.
!ids = tensor<?xi64>
!users = tensor<?x64xf32>
!items = tensor<?x128xf32>
!tags = tensor<?x32xf32>
!features = tensor<?x352xf32>

func.func @serve(%users: tensor<?x72xui8>, %items: tensor<?x136xui8>, %tags: tensor<?x40xui8>,
                 %ids: !ids, %offsets: !ids) -> !features {
  %u = sluice.dequantize %users bits 8 : tensor<?x72xui8> -> !users
  %i = sluice.dequantize %items bits 8 : tensor<?x136xui8> -> !items
  %t = sluice.dequantize %tags bits 8 : tensor<?x40xui8> -> !tags
  // The user, the item on offer, the items that the user has seen, and the item's tags.
  %pooled = sluice.embedding_bag_collection sum, sum, mean, mean %u, %i, %t[%ids] offsets %offsets
      {feature_tables = array<i64: 0, 1, 1, 2>} : (!users, !items, !tags, !ids, !ids) -> !features
  %features = sluice.layer_norm %pooled : (!features) -> !features
  return %features : !features
}
