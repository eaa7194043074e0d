// RUN: sluice-opt %s --split-input-file --verify-diagnostics

func.func @matrix_rank_c1(%x: tensor<3xf32>) {
  // expected-error @+1 {{expects 'input' to have rank 2 or more, but got rank 1}}
  %y = sluice.matrix_rank %x
      : (tensor<3xf32>) -> tensor<i64>
  return
}

// -----

func.func @matrix_rank_type(%x: tensor<3x3xf16>) {
  // expected-error @+1 {{must be ranked tensor of 32-bit float or 64-bit float values}}
  %y = sluice.matrix_rank %x
      : (tensor<3x3xf16>) -> tensor<i64>
  return
}

// -----

func.func @matrix_rank_c2(%x: tensor<2x3x4xf32>) {
  // expected-error @+1 {{'input' has 3 rows and 4 columns, but hermitian needs a square}}
  %y = sluice.matrix_rank %x {hermitian}
      : (tensor<2x3x4xf32>) -> tensor<2xi64>
  return
}

// -----

func.func @matrix_rank_c3(%x: tensor<2x3x4xf32>, %a: f32, %t: f32) {
  // expected-error @+1 {{expects 'tol' or else 'atol' and 'rtol', but not both}}
  %y = sluice.matrix_rank %x atol %a tol %t
      : (tensor<2x3x4xf32>, f32, f32) -> tensor<2xi64>
  return
}

// -----

func.func @matrix_rank_c4(%x: tensor<2x3x4xf32>, %r: tensor<3xf32>) {
  // expected-error @+1 {{dimension 0 of 'rtol' is 3, which does not broadcast with the batch's 2}}
  %y = sluice.matrix_rank %x rtol %r
      : (tensor<2x3x4xf32>, tensor<3xf32>) -> tensor<2xi64>
  return
}
