// RUN: sluice-opt %s --split-input-file --verify-diagnostics

func.func @pad_c1_count(%x: tensor<4xf32>) {
  // expected-error @+1 {{expects 1 low and 1 high amounts, but got 2 and 1}}
  %y = sluice.pad constant %x low [1, 1] high [1] : tensor<4xf32> -> tensor<?xf32>
  return
}

// -----

func.func @pad_c1_size(%x: tensor<4xf32>) {
  // expected-error @+1 {{an amount must be within 2^48 of zero}}
  %y = sluice.pad constant %x low [9223372036854775807] high [1] : tensor<4xf32> -> tensor<?xf32>
  return
}

// -----

func.func @pad_c2(%x: tensor<4xf32>) {
  // expected-error @+1 {{is padded by (-3, -2), but cannot be cropped by more than it has}}
  %y = sluice.pad constant %x low [-3] high [-2] : tensor<4xf32> -> tensor<?xf32>
  return
}

// -----

func.func @pad_c3_reflect(%x: tensor<4xf32>) {
  // expected-error @+1 {{dimension 0 of 'input' has 4 elements and is padded by (5, 0), but reflect needs}}
  %y = sluice.pad reflect %x low [5] high [0] : tensor<4xf32> -> tensor<?xf32>
  return
}

// -----

func.func @pad_c3_replicate(%x: tensor<0xf32>) {
  // expected-error @+1 {{replicate needs an element to repeat}}
  %y = sluice.pad replicate %x low [1] high [0] : tensor<0xf32> -> tensor<?xf32>
  return
}

// -----

func.func @pad_c3_circular(%x: tensor<4xf32>) {
  // expected-error @+1 {{circular needs an element left to wrap}}
  %y = sluice.pad circular %x low [-4] high [1] : tensor<4xf32> -> tensor<?xf32>
  return
}

// -----

func.func @pad_c4_mode(%x: tensor<4xf32>, %v: f32) {
  // expected-error @+1 {{expects mode constant with 'fill', but got reflect}}
  %y = sluice.pad reflect %x low [1] high [1] fill %v : f32 : tensor<4xf32> -> tensor<?xf32>
  return
}

// -----

func.func @pad_c4_type(%x: tensor<4xf32>, %v: f16) {
  // expected-error @+1 {{expects 'fill' to have type f32, but got f16}}
  %y = sluice.pad constant %x low [1] high [1] fill %v : f16 : tensor<4xf32> -> tensor<?xf32>
  return
}

// -----

func.func @zero_pad_c1(%x: tensor<4xf32>) {
  // expected-error @+1 {{expects 1 or 2 amounts, but got 3}}
  %y = sluice.zero_pad1d %x padding [1, 2, 3] : tensor<4xf32> -> tensor<?xf32>
  return
}

// -----

func.func @zero_pad_c2(%x: tensor<4xf32>) {
  // expected-error @+1 {{expects 'input' to have rank 3 or more, but got rank 1}}
  %y = sluice.zero_pad2d %x padding [1] {channels_last} : tensor<4xf32> -> tensor<?xf32>
  return
}
