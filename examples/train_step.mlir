// The backward pass of two bags and a step of row-wise Adagrad, in place.
!users = tensor<?x64xf32>
!items = tensor<?x128xf32>
!state = tensor<?xf32>
!ids = tensor<?xi64>

func.func @train_step(%users: !users {sluice.inout}, %items: !items {sluice.inout},
                      %user_state: !state {sluice.inout}, %item_state: !state {sluice.inout},
                      %ids: !ids, %offsets: !ids, %grad: tensor<?x192xf32>, %rate: f32)
    -> (!users, !items, !state, !state) {
  %new:4 = sluice.update_tables sum %users, %items[%ids] offsets %offsets
      by rowwise_adagrad states %user_state, %item_state grad %grad rate %rate
      : (!users, !items, !ids, !ids, !state, !state, tensor<?x192xf32>, f32)
      -> (!users, !items, !state, !state)
  return %new#0, %new#1, %new#2, %new#3 : !users, !items, !state, !state
}
