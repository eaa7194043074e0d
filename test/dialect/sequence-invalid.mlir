// RUN: sluice-opt %s --split-input-file --verify-diagnostics

func.func @attention_c1(%q: tensor<4xf32>, %k: tensor<4xf32>, %v: tensor<4xf32>) {
  // expected-error @+1 {{expects 'query' to have rank 2 or more}}
  %y = sluice.attention %q, %k, %v
      : (tensor<4xf32>, tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  return
}

// -----

func.func @attention_c1(%q: tensor<2x4xf32>, %k: tensor<2x4xf16>, %v: tensor<2x4xf32>) {
  // expected-error @+1 {{expects 'key' to have the rank and element type of 'query'}}
  %y = sluice.attention %q, %k, %v
      : (tensor<2x4xf32>, tensor<2x4xf16>, tensor<2x4xf32>) -> tensor<2x4xf32>
  return
}

// -----

func.func @attention_c2(%q: tensor<2x4xf32>, %k: tensor<3x4xf32>, %v: tensor<2x4xf32>) {
  // expected-error @+1 {{dimension 0 of 'value' is 2}}
  %y = sluice.attention %q, %k, %v
      : (tensor<2x4xf32>, tensor<3x4xf32>, tensor<2x4xf32>) -> tensor<2x4xf32>
  return
}

// -----

func.func @attention_c3(%q: tensor<4x2x4xf32>, %k: tensor<2x2x4xf32>, %v: tensor<2x2x4xf32>) {
  // expected-error @+1 {{dimension 0 of 'key' is 2, but the scores have 4 there}}
  %y = sluice.attention %q, %k, %v
      : (tensor<4x2x4xf32>, tensor<2x2x4xf32>, tensor<2x2x4xf32>) -> tensor<4x2x4xf32>
  return
}

// -----

func.func @attention_c3(%q: tensor<4x2x4xf32>, %k: tensor<3x2x4xf32>, %v: tensor<3x2x4xf32>) {
  // expected-error @+1 {{'key' has 3 heads, which must divide the 4 of 'query'}}
  %y = sluice.attention %q, %k, %v {grouped_heads}
      : (tensor<4x2x4xf32>, tensor<3x2x4xf32>, tensor<3x2x4xf32>) -> tensor<4x2x4xf32>
  return
}

// -----

func.func @attention_c4(%q: tensor<2x4xf32>, %k: tensor<3x4xf32>, %v: tensor<3x4xf32>, %at: tensor<2xi64>) {
  // expected-error @+1 {{dimension 0 of 'key' is 3}}
  %y = sluice.attention %q, %k, %v offsets %at
      : (tensor<2x4xf32>, tensor<3x4xf32>, tensor<3x4xf32>, tensor<2xi64>) -> tensor<2x4xf32>
  return
}

// -----

func.func @attention_c5(%q: tensor<2x4xf32>, %k: tensor<2x4xf32>, %v: tensor<2x4xf32>, %m: tensor<2x2xi1>, %at: tensor<2xi64>) {
  // expected-error @+1 {{expects 'mask' to have rank 3, but got rank 2}}
  %y = sluice.attention %q, %k, %v mask %m offsets %at
      : (tensor<2x4xf32>, tensor<2x4xf32>, tensor<2x4xf32>, tensor<2x2xi1>, tensor<2xi64>) -> tensor<2x4xf32>
  return
}

// -----

func.func @jagged_to_padded_dense_c1(%x: tensor<f32>, %at: tensor<2xi64>, %n: index) {
  // expected-error @+1 {{expects 'values' to have rank 1 or more}}
  %y = sluice.jagged_to_padded_dense %x offsets %at length %n
      : (tensor<f32>, tensor<2xi64>, index) -> tensor<1x?xf32>
  return
}

// -----

func.func @jagged_to_padded_dense_c3(%x: tensor<3xf32>, %at: tensor<2xi64>, %n: index, %fill: f64) {
  // expected-error @+1 {{expects 'fill' to have type f32, but got f64}}
  %y = sluice.jagged_to_padded_dense %x offsets %at length %n fill %fill
      : (tensor<3xf32>, tensor<2xi64>, index, f64) -> tensor<1x?xf32>
  return
}

// -----

func.func @dense_to_jagged_c1(%x: tensor<3xf32>, %at: tensor<4xi64>, %n: index) {
  // expected-error @+1 {{expects 'dense' to have rank 2 or more}}
  %y = sluice.dense_to_jagged %x offsets %at total %n
      : (tensor<3xf32>, tensor<4xi64>, index) -> tensor<?xf32>
  return
}

// -----

func.func @dense_to_jagged_c2(%x: tensor<3x5xf32>, %at: tensor<3xi64>, %n: index) {
  // expected-error @+1 {{'offsets' describes 2 sequences, but 'dense' has 3}}
  %y = sluice.dense_to_jagged %x offsets %at total %n
      : (tensor<3x5xf32>, tensor<3xi64>, index) -> tensor<?xf32>
  return
}

// -----

func.func @pool_segments_c2(%x: tensor<3xf32>, %at: tensor<0xi64>) {
  // expected-error @+1 {{'offsets' is empty, but must hold the last offset}}
  %y = sluice.pool_segments sum %x offsets %at
      : (tensor<3xf32>, tensor<0xi64>) -> tensor<?xf32>
  return
}
