// RUN: sluice-opt %s --split-input-file --verify-diagnostics

func.func @norm_c1(%x: tensor<4x2xf32>) {
  // expected-error @+1 {{expects an axis of 'input', which has rank 2, but got 2}}
  %y = sluice.layer_norm %x {axis = 2} : (tensor<4x2xf32>) -> tensor<4x2xf32>
  return
}

// -----

func.func @norm_c2_width(%x: tensor<4x2xf32>, %s: tensor<3xf32>) {
  // expected-error @+1 {{dimension 0 of 'scale' is 3, but must equal dimension 1 of 'input', which is 2}}
  %y = sluice.layer_norm %x scale %s : (tensor<4x2xf32>, tensor<3xf32>) -> tensor<4x2xf32>
  return
}

// -----

func.func @norm_c2_count(%x: tensor<4x2xf32>, %s: tensor<7xf32>) {
  // expected-error @+1 {{'scale' has 7 elements, but a row of 'input' has 8}}
  %y = sluice.layer_norm %x scale %s {axis = 0} : (tensor<4x2xf32>, tensor<7xf32>) -> tensor<4x2xf32>
  return
}

// -----

func.func @norm_c2_rank(%x: tensor<4x2xf32>, %s: tensor<1x2xf32>) {
  // expected-error @+1 {{expects 'scale' to have rank 1, but got rank 2}}
  %y = sluice.layer_norm %x scale %s : (tensor<4x2xf32>, tensor<1x2xf32>) -> tensor<4x2xf32>
  return
}

// -----

func.func @norm_c3(%x: tensor<4x2xf32>, %s: tensor<2xf16>) {
  // expected-error @+1 {{expects 'scale' to have type f32, but got f16}}
  %y = sluice.layer_norm %x scale %s : (tensor<4x2xf32>, tensor<2xf16>) -> tensor<4x2xf32>
  return
}

// -----

func.func @norm_c4(%x: tensor<4x2xf32>) {
  // expected-error @+1 {{expects eps to be 0 or more, but got -1.0}}
  %y = sluice.layer_norm %x {eps = -1.0} : (tensor<4x2xf32>) -> tensor<4x2xf32>
  return
}

// -----

func.func @layer_norm_c5(%x: tensor<4x2xf32>) {
  // expected-error @+1 {{expects statistics with variance}}
  %y = sluice.layer_norm %x {variance} : (tensor<4x2xf32>) -> tensor<4x2xf32>
  return
}

// -----

func.func @rms_norm_needs_eps(%x: tensor<4x2xf32>) {
  // expected-error @+1 {{requires attribute 'eps'}}
  %y = sluice.rms_norm %x : (tensor<4x2xf32>) -> tensor<4x2xf32>
  return
}
