// RUN: sluice-opt %s --split-input-file --verify-diagnostics

func.func @reduce_c1(%x: tensor<2x6xf32>) {
  // expected-error @+1 {{expects distinct axes, but got axis 1 twice}}
  %y = sluice.reduce sum %x {axes = array<i64: 1, -1>} : tensor<2x6xf32> -> tensor<2xf32>
  return
}

// -----

func.func @reduce_c2(%x: tensor<2x6xi32>) {
  // expected-error @+1 {{expects floats for a mean, but got i32}}
  %y = sluice.reduce mean %x : tensor<2x6xi32> -> tensor<i32>
  return
}

// -----

func.func @reduce_c2(%x: tensor<2x6xi1>) {
  // expected-error @+1 {{expects numbers for a sum, but got i1}}
  %y = sluice.reduce sum %x : tensor<2x6xi1> -> tensor<i1>
  return
}

// -----

func.func @reduce_c3(%x: tensor<2x0xf32>) {
  // expected-error @+1 {{dimension 1 of 'input' is 0, but a maximum or a minimum needs an element}}
  %y = sluice.reduce max %x : tensor<2x0xf32> -> tensor<f32>
  return
}

// -----

func.func @softmax_c1(%x: tensor<2x6xf32>) {
  // expected-error @+1 {{expects an axis of 'input', which has rank 2, but got 2}}
  %y = sluice.softmax %x {axis = 2} : tensor<2x6xf32>
  return
}
