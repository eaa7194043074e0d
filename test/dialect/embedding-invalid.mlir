// RUN: sluice-opt %s --split-input-file --verify-diagnostics

func.func @embedding_c1(%t: tensor<4xf32>, %i: tensor<3xi64>) {
  // expected-error @+1 {{expects 'table' to have rank 2, but got rank 1}}
  %y = sluice.embedding %t[%i] : (tensor<4xf32>, tensor<3xi64>) -> tensor<3x2xf32>
  return
}

// -----

func.func @embedding_c2(%t: tensor<4x2xf32>, %i: tensor<3xi64>) {
  // expected-error @+1 {{padding_idx is -5, but 'table' has 4 rows}}
  %y = sluice.embedding %t[%i] {padding_idx = -5} : (tensor<4x2xf32>, tensor<3xi64>) -> tensor<3x2xf32>
  return
}

// -----

func.func @embedding_c3_type(%t: tensor<4x2xi8>, %i: tensor<3xi64>) {
  // expected-error @+1 {{expects a float 'table' with max_norm}}
  %y = sluice.embedding %t[%i] {max_norm = 1.0} : (tensor<4x2xi8>, tensor<3xi64>) -> tensor<3x2xf32>
  return
}

// -----

func.func @embedding_c3_bound(%t: tensor<4x2xf32>, %i: tensor<3xi64>) {
  // expected-error @+1 {{expects max_norm to be 0 or more, but got -1.0}}
  %y = sluice.embedding %t[%i] {max_norm = -1.0} : (tensor<4x2xf32>, tensor<3xi64>) -> tensor<3x2xf32>
  return
}

// -----

func.func @embedding_c3_norm(%t: tensor<4x2xf32>, %i: tensor<3xi64>) {
  // expected-error @+1 {{expects norm_type to be above 0, but got 0}}
  %y = sluice.embedding %t[%i] {norm_type = 0.0} : (tensor<4x2xf32>, tensor<3xi64>) -> tensor<3x2xf32>
  return
}

// -----

func.func @embedding_c4(%t: tensor<4x2xf32>, %i: tensor<3xi64>) {
  // expected-error @+1 {{expects padding_idx with zero_padding_output}}
  %y = sluice.embedding %t[%i] {zero_padding_output} : (tensor<4x2xf32>, tensor<3xi64>) -> tensor<3x2xf32>
  return
}

// -----

func.func @misspelt_attribute(%t: tensor<4x2xf32>, %i: tensor<3xi64>) {
  // expected-error @+1 {{has no attribute 'padding'}}
  %y = sluice.embedding %t[%i] {padding = 1} : (tensor<4x2xf32>, tensor<3xi64>) -> tensor<3x2xf32>
  return
}

// -----

func.func @wrong_result(%t: tensor<4x2xf32>, %i: tensor<3xi64>) {
  // expected-error @+1 {{gives 'tensor<3x2xf32>', but is written to give 'tensor<4x2xf32>'}}
  %y = sluice.embedding %t[%i] : (tensor<4x2xf32>, tensor<3xi64>) -> tensor<4x2xf32>
  return
}

// -----

func.func @embedding_bag_c4_no_offsets(%t: tensor<4x2xf32>, %i: tensor<3xi64>) {
  // expected-error @+1 {{but got rank 1 without offsets}}
  %y = sluice.embedding_bag sum %t[%i]
      : (tensor<4x2xf32>, tensor<3xi64>) -> tensor<?x2xf32>
  return
}

// -----

func.func @embedding_bag_c4_both(%t: tensor<4x2xf32>, %i: tensor<3x3xi64>, %o: tensor<3xi64>) {
  // expected-error @+1 {{but got rank 2 with offsets}}
  %y = sluice.embedding_bag sum %t[%i] offsets %o
      : (tensor<4x2xf32>, tensor<3x3xi64>, tensor<3xi64>) -> tensor<?x2xf32>
  return
}

// -----

func.func @embedding_bag_c4_rank(%t: tensor<4x2xf32>, %i: tensor<3xi64>, %o: tensor<i32>) {
  // expected-error @+1 {{expects 'offsets' to have rank 1, but got rank 0}}
  %y = sluice.embedding_bag sum %t[%i] offsets %o
      : (tensor<4x2xf32>, tensor<3xi64>, tensor<i32>) -> tensor<?x2xf32>
  return
}

// -----

func.func @embedding_bag_c5(%t: tensor<4x2xf32>, %i: tensor<3xi64>, %o: tensor<0xi32>) {
  // expected-error @+1 {{'offsets' is empty, but must hold the last offset}}
  %y = sluice.embedding_bag sum %t[%i] offsets %o {include_last_offset}
      : (tensor<4x2xf32>, tensor<3xi64>, tensor<0xi32>) -> tensor<?x2xf32>
  return
}

// -----

func.func @embedding_bag_c6_mode(%t: tensor<4x2xf32>, %i: tensor<3xi64>, %o: tensor<3xi64>, %w: tensor<3xf32>) {
  // expected-error @+1 {{expects mode sum with 'weights', but got max}}
  %y = sluice.embedding_bag max %t[%i] offsets %o weights %w
      : (tensor<4x2xf32>, tensor<3xi64>, tensor<3xi64>, tensor<3xf32>) -> tensor<?x2xf32>
  return
}

// -----

func.func @embedding_bag_c6_type(%t: tensor<4x2xf32>, %i: tensor<3xi64>, %o: tensor<3xi64>, %w: tensor<3xf16>) {
  // expected-error @+1 {{and type f32, but got tensor<3xf16>}}
  %y = sluice.embedding_bag sum %t[%i] offsets %o weights %w
      : (tensor<4x2xf32>, tensor<3xi64>, tensor<3xi64>, tensor<3xf16>) -> tensor<?x2xf32>
  return
}

// -----

func.func @embedding_bag_c6_shape(%t: tensor<4x2xf32>, %i: tensor<3xi64>, %o: tensor<3xi64>, %w: tensor<2xf32>) {
  // expected-error @+1 {{dimension 0 of 'weights' is 2, but must equal dimension 0 of 'ids', which is 3}}
  %y = sluice.embedding_bag sum %t[%i] offsets %o weights %w
      : (tensor<4x2xf32>, tensor<3xi64>, tensor<3xi64>, tensor<2xf32>) -> tensor<?x2xf32>
  return
}

// -----

func.func @embedding_c5(%t: tensor<4x2xf32>, %i: tensor<3xi64>) {
  // expected-error @+1 {{expects sparse or scale_grad_by_freq, but not both}}
  %y = sluice.embedding %t[%i] {sparse, scale_grad_by_freq}
      : (tensor<4x2xf32>, tensor<3xi64>) -> tensor<3x2xf32>
  return
}

// -----

func.func @embedding_bag_c7(%t: tensor<4x2xf32>, %i: tensor<3x1xi64>) {
  // expected-error @+1 {{expects mode sum or mean with sparse or scale_grad_by_freq, but got max}}
  %y = sluice.embedding_bag max %t[%i] {sparse}
      : (tensor<4x2xf32>, tensor<3x1xi64>) -> tensor<3x2xf32>
  return
}

// -----

func.func @scaled_embedding_c1(%t: tensor<4xf32>, %i: tensor<3xi64>) {
  // expected-error @+1 {{expects 'table1' to have rank 2, but got rank 1}}
  %y = sluice.scaled_embedding %t[%i]
      : (tensor<4xf32>, tensor<3xi64>) -> tensor<3x2xf32>
  return
}

// -----

func.func @scaled_embedding_c1(%t: tensor<4x2xf32>, %i: tensor<3xi64>, %u: tensor<4x5xf32>, %j: tensor<3xi64>) {
  // expected-error @+1 {{dimension 1 of 'table2' is 5, but must equal dimension 1 of 'table1', which is 2}}
  %y = sluice.scaled_embedding %t[%i] plus %u[%j]
      : (tensor<4x2xf32>, tensor<3xi64>, tensor<4x5xf32>, tensor<3xi64>) -> tensor<3x2xf32>
  return
}

// -----

func.func @scaled_embedding_c2(%t: tensor<4x2xf32>, %i: tensor<3xi64>, %u: tensor<4x2xf32>, %j: tensor<3xui64>) {
  // expected-error @+1 {{expects 'i2' to have the rank and element type of 'i1'}}
  %y = sluice.scaled_embedding %t[%i] plus %u[%j]
      : (tensor<4x2xf32>, tensor<3xi64>, tensor<4x2xf32>, tensor<3xui64>) -> tensor<3x2xf32>
  return
}

// -----

func.func @scaled_embedding_c3(%t: tensor<4x2xf32>, %i: tensor<3xi64>, %a: i32) {
  // expected-error @+1 {{expects a float alpha for tables of f32, but got i32}}
  %y = sluice.scaled_embedding %t[%i] times %a
      : (tensor<4x2xf32>, tensor<3xi64>, i32) -> tensor<3x2xf32>
  return
}

// -----

func.func @scaled_embedding_c3(%t: tensor<4x2xi32>, %i: tensor<3xi64>, %a: ui8) {
  // expected-error @+1 {{expects an unsigned alpha to be as wide as i32, but got ui8}}
  %y = sluice.scaled_embedding %t[%i] times %a : (tensor<4x2xi32>, tensor<3xi64>, ui8) -> tensor<3x2xi32>
  return
}
