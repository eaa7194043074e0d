// RUN: sluice-opt %s --split-input-file --verify-diagnostics

func.func @hsigmoid_loss_c1(%x: tensor<3x2xf32>, %l: tensor<3xi64>, %w: tensor<4x3xf32>) {
  // expected-error @+1 {{dimension 1 of 'weight' is 3, but must equal dimension 1 of 'input', which is 2}}
  %y:2 = sluice.hsigmoid_loss %x, %l, %w {num_classes = 5}
      : (tensor<3x2xf32>, tensor<3xi64>, tensor<4x3xf32>) -> (tensor<3x1xf32>, tensor<3x3xf32>)
  return
}

// -----

func.func @hsigmoid_loss_c1(%x: tensor<3x2xf32>, %l: tensor<3xi64>, %w: tensor<4x2xf64>) {
  // expected-error @+1 {{expects 'weight' to have type f32, but got f64}}
  %y:2 = sluice.hsigmoid_loss %x, %l, %w {num_classes = 5}
      : (tensor<3x2xf32>, tensor<3xi64>, tensor<4x2xf64>) -> (tensor<3x1xf32>, tensor<3x3xf32>)
  return
}

// -----

func.func @hsigmoid_loss_c1(%x: tensor<3xf32>, %l: tensor<3xi64>, %w: tensor<4x2xf32>) {
  // expected-error @+1 {{expects 'input' to have rank 2, but got rank 1}}
  %y:2 = sluice.hsigmoid_loss %x, %l, %w {num_classes = 5}
      : (tensor<3xf32>, tensor<3xi64>, tensor<4x2xf32>) -> (tensor<3x1xf32>, tensor<3x3xf32>)
  return
}

// -----

func.func @hsigmoid_loss_c2(%x: tensor<3x2xf32>, %l: tensor<2xi64>, %w: tensor<4x2xf32>) {
  // expected-error @+1 {{dimension 0 of 'label' is 2, but must equal dimension 0 of 'input', which is 3}}
  %y:2 = sluice.hsigmoid_loss %x, %l, %w {num_classes = 5}
      : (tensor<3x2xf32>, tensor<2xi64>, tensor<4x2xf32>) -> (tensor<3x1xf32>, tensor<3x3xf32>)
  return
}

// -----

func.func @hsigmoid_loss_c2(%x: tensor<3x2xf32>, %l: tensor<i64>, %w: tensor<4x2xf32>) {
  // expected-error @+1 {{expects 'label' to have rank 1 or 2, but got rank 0}}
  %y:2 = sluice.hsigmoid_loss %x, %l, %w {num_classes = 5}
      : (tensor<3x2xf32>, tensor<i64>, tensor<4x2xf32>) -> (tensor<3x1xf32>, tensor<3x3xf32>)
  return
}

// -----

func.func @hsigmoid_loss_c2(%x: tensor<3x2xf32>, %l: tensor<3xi64>, %w: tensor<4x2xf32>, %b: tensor<4x2xf32>) {
  // expected-error @+1 {{dimension 1 of 'bias' is 2, but must be 1}}
  %y:2 = sluice.hsigmoid_loss %x, %l, %w bias %b {num_classes = 5}
      : (tensor<3x2xf32>, tensor<3xi64>, tensor<4x2xf32>, tensor<4x2xf32>) -> (tensor<3x1xf32>, tensor<3x3xf32>)
  return
}

// -----

func.func @hsigmoid_loss_c3(%x: tensor<3x2xf32>, %l: tensor<3xi64>, %w: tensor<4x2xf32>) {
  // expected-error @+1 {{expects num_classes in [2, 2^56), but got 1}}
  %y:2 = sluice.hsigmoid_loss %x, %l, %w {num_classes = 1}
      : (tensor<3x2xf32>, tensor<3xi64>, tensor<4x2xf32>) -> (tensor<3x1xf32>, tensor<3x3xf32>)
  return
}

// -----

func.func @hsigmoid_loss_c3(%x: tensor<3x2xf32>, %l: tensor<3xi64>, %w: tensor<4x2xf32>) {
  // expected-error @+1 {{expects num_classes or a custom tree}}
  %y:2 = sluice.hsigmoid_loss %x, %l, %w
      : (tensor<3x2xf32>, tensor<3xi64>, tensor<4x2xf32>) -> (tensor<3x1xf32>, tensor<3x3xf32>)
  return
}

// -----

func.func @hsigmoid_loss_c3(%x: tensor<3x2xf32>, %l: tensor<3xi64>, %w: tensor<4x2xf32>) {
  // expected-error @+1 {{'weight' has 4 rows, but 6 classes need 5}}
  %y:2 = sluice.hsigmoid_loss %x, %l, %w {num_classes = 6}
      : (tensor<3x2xf32>, tensor<3xi64>, tensor<4x2xf32>) -> (tensor<3x1xf32>, tensor<3x3xf32>)
  return
}

// -----

func.func @hsigmoid_loss_c4(%x: tensor<3x2xf32>, %l: tensor<3xi64>, %w: tensor<4x2xf32>, %t: tensor<3x3xi64>) {
  // expected-error @+1 {{expects 'path_table' and 'path_code' together}}
  %y:2 = sluice.hsigmoid_loss %x, %l, %w path_table %t
      : (tensor<3x2xf32>, tensor<3xi64>, tensor<4x2xf32>, tensor<3x3xi64>) -> (tensor<3x1xf32>, tensor<3x3xf32>)
  return
}
