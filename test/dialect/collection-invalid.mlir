// RUN: sluice-opt %s --split-input-file --verify-diagnostics

func.func @embedding_bag_collection_c1(%t: tensor<5xf32>, %i: tensor<6xi64>, %o: tensor<5xi64>) {
  // expected-error @+1 {{expects table 0 to have rank 2, but got rank 1}}
  %y = sluice.embedding_bag_collection sum %t[%i] offsets %o
      : (tensor<5xf32>, tensor<6xi64>, tensor<5xi64>) -> tensor<?x?xf32>
  return
}

// -----

func.func @embedding_bag_collection_c2(%t: tensor<5x4xf32>, %i: tensor<6xi64>, %o: tensor<5xi64>) {
  // expected-error @+1 {{expects feature_tables in [0, 1), but got 1}}
  %y = sluice.embedding_bag_collection sum %t[%i] offsets %o {feature_tables = array<i64: 0, 1>}
      : (tensor<5x4xf32>, tensor<6xi64>, tensor<5xi64>) -> tensor<?x?xf32>
  return
}

// -----

func.func @embedding_bag_collection_c2(%t: tensor<5x4xf32>, %i: tensor<6xi64>, %o: tensor<5xi64>) {
  // expected-error @+1 {{expects a feature, but feature_tables is empty}}
  %y = sluice.embedding_bag_collection sum %t[%i] offsets %o {feature_tables = array<i64>}
      : (tensor<5x4xf32>, tensor<6xi64>, tensor<5xi64>) -> tensor<?x?xf32>
  return
}

// -----

func.func @embedding_bag_collection_c3(%t: tensor<5x4xf32>, %i: tensor<6xi64>, %o: tensor<5xi64>) {
  // expected-error @+1 {{expects one mode or 1, but got 2}}
  %y = sluice.embedding_bag_collection sum, mean %t[%i] offsets %o
      : (tensor<5x4xf32>, tensor<6xi64>, tensor<5xi64>) -> tensor<?x?xf32>
  return
}

// -----

func.func @embedding_bag_collection_c3(%t: tensor<5x4xf32>, %i: tensor<6xi64>, %o: tensor<5xi64>) {
  // expected-error @+1 {{expects modes sum or mean, but got max}}
  %y = sluice.embedding_bag_collection max %t[%i] offsets %o
      : (tensor<5x4xf32>, tensor<6xi64>, tensor<5xi64>) -> tensor<?x?xf32>
  return
}

// -----

func.func @embedding_bag_collection_c4(%t: tensor<5x4xf32>, %i: tensor<2x3xi64>, %o: tensor<5xi64>) {
  // expected-error @+1 {{expects 'ids' to have rank 1, but got rank 2}}
  %y = sluice.embedding_bag_collection sum %t[%i] offsets %o
      : (tensor<5x4xf32>, tensor<2x3xi64>, tensor<5xi64>) -> tensor<?x?xf32>
  return
}

// -----

func.func @embedding_bag_collection_c4(%t: tensor<5x4xf32>, %i: tensor<6xi64>, %o: tensor<5xi64>) {
  // expected-error @+1 {{has 5 entries, but needs 3 for each sample and the last offset}}
  %y = sluice.embedding_bag_collection sum %t[%i] offsets %o {feature_tables = array<i64: 0, 0, 0>}
      : (tensor<5x4xf32>, tensor<6xi64>, tensor<5xi64>) -> tensor<?x?xf32>
  return
}

// -----

func.func @embedding_bag_collection_c5(%t: tensor<5x4xf32>, %i: tensor<6xi64>, %o: tensor<5xi64>, %w: tensor<6xf32>) {
  // expected-error @+1 {{expects mode sum with 'weights', but got mean}}
  %y = sluice.embedding_bag_collection mean %t[%i] offsets %o weights %w
      : (tensor<5x4xf32>, tensor<6xi64>, tensor<5xi64>, tensor<6xf32>) -> tensor<?x?xf32>
  return
}

// -----

func.func @embedding_bag_collection_c5(%t: tensor<5x4xf32>, %i: tensor<6xi64>, %o: tensor<5xi64>, %w: tensor<6xf16>) {
  // expected-error @+1 {{expects 'weights' to have rank 1 and type f32}}
  %y = sluice.embedding_bag_collection sum %t[%i] offsets %o weights %w
      : (tensor<5x4xf32>, tensor<6xi64>, tensor<5xi64>, tensor<6xf16>) -> tensor<?x?xf32>
  return
}

// -----

func.func @embedding_bag_collection_c5(%t: tensor<5x4xf32>, %i: tensor<6xi64>, %o: tensor<5xi64>, %w: tensor<7xf32>) {
  // expected-error @+1 {{dimension 0 of 'weights' is 7}}
  %y = sluice.embedding_bag_collection sum %t[%i] offsets %o weights %w
      : (tensor<5x4xf32>, tensor<6xi64>, tensor<5xi64>, tensor<7xf32>) -> tensor<?x?xf32>
  return
}

// -----

func.func @update_tables_c6(%t: tensor<5x4xf32>, %o: tensor<3xi64>, %g: tensor<2x3xf32>,
    %r: f32) {
  // expected-error @+1 {{has shape [2, 3], but the pooled features have shape [2, 4]}}
  %y = sluice.update_tables sum %t[%o] offsets %o by sgd grad %g rate %r
      : (tensor<5x4xf32>, tensor<3xi64>, tensor<3xi64>, tensor<2x3xf32>, f32)
      -> (tensor<5x4xf32>)
  return
}

// -----

func.func @update_tables_c7(%t: tensor<5x4xf32>, %o: tensor<3xi64>, %g: tensor<2x4xf32>,
    %r: f32) {
  // expected-error @+1 {{expects 1 states for adagrad, but got 0}}
  %y = sluice.update_tables sum %t[%o] offsets %o by adagrad grad %g rate %r
      : (tensor<5x4xf32>, tensor<3xi64>, tensor<3xi64>, tensor<2x4xf32>, f32)
      -> (tensor<5x4xf32>)
  return
}

// -----

func.func @update_tables_c7(%t: tensor<5x4xf32>, %o: tensor<3xi64>, %g: tensor<2x4xf32>,
    %r: f32, %s: tensor<5xf16>) {
  // expected-error @+1 {{expects a state of rank 1 and type f32}}
  %y:2 = sluice.update_tables sum %t[%o] offsets %o by rowwise_adagrad states %s grad %g rate %r
      : (tensor<5x4xf32>, tensor<3xi64>, tensor<3xi64>, tensor<5xf16>, tensor<2x4xf32>, f32)
      -> (tensor<5x4xf32>, tensor<5xf16>)
  return
}

// -----

func.func @update_tables_c7(%t: tensor<5x4xf32>, %o: tensor<3xi64>, %g: tensor<2x4xf32>,
    %r: f32, %s: tensor<5x3xf32>) {
  // expected-error @+1 {{dimension 1 of 'state' is 3}}
  %y:2 = sluice.update_tables sum %t[%o] offsets %o by adagrad states %s grad %g rate %r
      : (tensor<5x4xf32>, tensor<3xi64>, tensor<3xi64>, tensor<5x3xf32>, tensor<2x4xf32>, f32)
      -> (tensor<5x4xf32>, tensor<5x3xf32>)
  return
}

// -----

func.func @update_tables_c8(%t: tensor<5x4xf32>, %o: tensor<3xi64>, %g: tensor<2x4xf32>,
    %r: f32) {
  // expected-error @+1 {{expects eps and weight_decay of 0 or more}}
  %y = sluice.update_tables sum %t[%o] offsets %o by sgd grad %g rate %r {eps = -1.0}
      : (tensor<5x4xf32>, tensor<3xi64>, tensor<3xi64>, tensor<2x4xf32>, f32)
      -> (tensor<5x4xf32>)
  return
}

// -----

func.func @update_tables_c8(%t: tensor<5x4xf32>, %o: tensor<3xi64>, %g: tensor<2x4xf32>,
    %r: f32) {
  // expected-error @+1 {{expects no weight_decay with sgd}}
  %y = sluice.update_tables sum %t[%o] offsets %o by sgd grad %g rate %r {weight_decay = 0.5}
      : (tensor<5x4xf32>, tensor<3xi64>, tensor<3xi64>, tensor<2x4xf32>, f32)
      -> (tensor<5x4xf32>)
  return
}

// -----

func.func @update_tables_c9(%t: tensor<5x4xf32>, %o: tensor<3xi64>, %g: tensor<2x4xf32>,
    %r: f32) {
  // expected-error @+1 {{expects a float rate and no betas for sgd}}
  %y = sluice.update_tables sum %t[%o] offsets %o by sgd grad %g rate %r betas %r, %r
      : (tensor<5x4xf32>, tensor<3xi64>, tensor<3xi64>, tensor<2x4xf32>, f32, f32, f32)
      -> (tensor<5x4xf32>)
  return
}

// -----

func.func @update_tables_c9(%t: tensor<5x4xf32>, %o: tensor<3xi64>, %g: tensor<2x4xf32>,
    %r: f32) {
  // expected-error @+1 {{has 3 entries, but there are 1 tables}}
  %y = sluice.update_tables sum %t[%o] offsets %o by sgd grad %g rate %r seeds %o
      : (tensor<5x4xf32>, tensor<3xi64>, tensor<3xi64>, tensor<2x4xf32>, f32, tensor<3xi64>)
      -> (tensor<5x4xf32>)
  return
}

// -----

func.func @table_gradients_c6(%t: tensor<5x4xf32>, %o: tensor<3xi64>, %g: tensor<2x5xf32>) {
  // expected-error @+1 {{has shape [2, 5], but the pooled features have shape [2, 4]}}
  %y:3 = sluice.table_gradients sum %t[%o] offsets %o grad %g
      : (tensor<5x4xf32>, tensor<3xi64>, tensor<3xi64>, tensor<2x5xf32>)
      -> (tensor<3xi64>, tensor<3x4xf32>, tensor<2xi64>)
  return
}
