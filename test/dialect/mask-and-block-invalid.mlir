// RUN: sluice-opt %s --split-input-file --verify-diagnostics

func.func @triangle_c1(%x: tensor<4xf32>) {
  // expected-error @+1 {{expects 'input' to have rank 2 or more, but got rank 1}}
  %y = sluice.tril %x : tensor<4xf32>
  return
}

// -----

func.func @two_diagonals(%x: tensor<4x2xf32>, %k: index) {
  // expected-error @+1 {{expects one diagonal}}
  %y = "sluice.triu"(%x, %k) <{static_diagonal = 1}> : (tensor<4x2xf32>, index) -> tensor<4x2xf32>
  return
}

// -----

func.func @block_diag_c1() {
  // expected-error @+1 {{expects at least one block}}
  %y = sluice.block_diag : () -> tensor<4x2xf32>
  return
}

// -----

func.func @block_diag_c2(%a: tensor<1x1x1xf32>) {
  // expected-error @+1 {{expects block 0 to have rank 2 or less, but got rank 3}}
  %y = sluice.block_diag %a : (tensor<1x1x1xf32>) -> tensor<4x2xf32>
  return
}

// -----

func.func @block_diag_c3(%a: tensor<f32>, %b: tensor<i8>) {
  // expected-error @+1 {{expects block 1 to have type f32 as block 0 does, but got i8}}
  %y = sluice.block_diag %a, %b : (tensor<f32>, tensor<i8>) -> tensor<4x2xf32>
  return
}

// -----

func.func @causal_softmax_c2(%x: tensor<3x2xf32>) {
  // expected-error @+1 {{'input' has 3 rows and 2 columns, but a causal mask needs a column for each row}}
  %y = sluice.causal_softmax %x : tensor<3x2xf32>
  return
}
