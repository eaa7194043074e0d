// RUN: sluice-opt %s --split-input-file --verify-diagnostics

func.func @group_norm_c1(%x: tensor<6xf32>) {
  // expected-error @+1 {{expects 'input' to have rank 2 or more, but got rank 1}}
  %y = sluice.group_norm %x {groups = 2}
      : (tensor<6xf32>) -> tensor<6xf32>
  return
}

// -----

func.func @instance_norm_c1(%x: tensor<2x6xf32>) {
  // expected-error @+1 {{expects 'input' to have rank 3 or more, but got rank 2}}
  %y = sluice.instance_norm %x
      : (tensor<2x6xf32>) -> tensor<2x6xf32>
  return
}

// -----

func.func @group_norm_c2(%x: tensor<2x6x4xf32>) {
  // expected-error @+1 {{expects 1 or more groups, but got 0}}
  %y = sluice.group_norm %x {groups = 0}
      : (tensor<2x6x4xf32>) -> tensor<2x6x4xf32>
  return
}

// -----

func.func @group_norm_c2(%x: tensor<2x6x4xf32>) {
  // expected-error @+1 {{'input' has 4 channels, which do not form 3 equal groups}}
  %y = sluice.group_norm %x {groups = 3, channels_last}
      : (tensor<2x6x4xf32>) -> tensor<2x6x4xf32>
  return
}

// -----

func.func @group_norm_scale(%x: tensor<2x6x4xf32>, %g: tensor<2xf32>) {
  // expected-error @+1 {{dimension 0 of 'scale' is 2, but must equal dimension 1 of 'input', which is 6}}
  %y = sluice.group_norm %x scale %g {groups = 2}
      : (tensor<2x6x4xf32>, tensor<2xf32>) -> tensor<2x6x4xf32>
  return
}

// -----

func.func @group_norm_bias(%x: tensor<2x6x4xf32>, %b: tensor<6x1xf32>) {
  // expected-error @+1 {{expects 'bias' to have rank 1, but got rank 2}}
  %y = sluice.instance_norm %x bias %b
      : (tensor<2x6x4xf32>, tensor<6x1xf32>) -> tensor<2x6x4xf32>
  return
}

// -----

func.func @group_norm_c5(%x: tensor<2x6x4xf32>) {
  // expected-error @+1 {{expects statistics with variance}}
  %y = sluice.instance_norm %x {variance}
      : (tensor<2x6x4xf32>) -> tensor<2x6x4xf32>
  return
}

// -----

func.func @vector_norm_c1(%x: tensor<2x6x4xf32>) {
  // expected-error @+1 {{expects an axis of 'input', which has rank 3, but got 3}}
  %y = sluice.vector_norm %x {axes = array<i64: 3>} : tensor<2x6x4xf32> -> tensor<2x6xf32>
  return
}

// -----

func.func @vector_norm_c1(%x: tensor<2x6x4xf32>) {
  // expected-error @+1 {{expects distinct axes, but got axis 2 twice}}
  %y = sluice.vector_norm %x {axes = array<i64: 2, -1>} : tensor<2x6x4xf32> -> tensor<2xf32>
  return
}

// -----

func.func @vector_norm_c2(%x: tensor<2x6x4xf32>) {
  // expected-error @+1 {{expects p to be a number, but got NaN}}
  %y = sluice.vector_norm %x {p = 0x7FF8000000000000 : f64} : tensor<2x6x4xf32> -> tensor<f32>
  return
}

// -----

func.func @vector_norm_c3(%x: tensor<0xf32>) {
  // expected-error @+1 {{dimension 0 of 'input' is 0, but a negative or infinite p needs an element}}
  %y = sluice.vector_norm %x {p = -1.0} : tensor<0xf32> -> tensor<f32>
  return
}

// -----

func.func @normalize_c3(%x: tensor<2x6x4xf32>) {
  // expected-error @+1 {{expects eps to be 0 or more}}
  %y = sluice.normalize %x {axis = 0, eps = -1.0} : tensor<2x6x4xf32>
  return
}
