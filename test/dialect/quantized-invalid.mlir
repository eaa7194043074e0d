// RUN: sluice-opt %s --split-input-file --verify-diagnostics

func.func @dequantize_c1(%t: tensor<12xui8>) {
  // expected-error @+1 {{expects 'table' to have rank 2, but got rank 1}}
  %y = sluice.dequantize %t bits 8 : tensor<12xui8> -> tensor<4xf32>
  return
}

// -----

func.func @dequantize_c2(%t: tensor<2x12xui8>) {
  // expected-error @+1 {{expects 8 or 4 bits, but got 2}}
  %y = sluice.dequantize %t bits 2 : tensor<2x12xui8> -> tensor<2x4xf32>
  return
}

// -----

func.func @dequantize_c3(%t: tensor<2x7xui8>) {
  // expected-error @+1 {{have 7 bytes, but a scale and a bias take 8}}
  %y = sluice.dequantize %t bits 8 : tensor<2x7xui8> -> tensor<2x?xf32>
  return
}

// -----

func.func @quantize_c1(%t: tensor<4xf32>) {
  // expected-error @+1 {{expects 'table' to have rank 2, but got rank 1}}
  %y = sluice.quantize %t bits 8 : tensor<4xf32> -> tensor<12xui8>
  return
}

// -----

func.func @quantize_c2(%t: tensor<2x4xf32>) {
  // expected-error @+1 {{expects 8 or 4 bits, but got 16}}
  %y = sluice.quantize %t bits 16 : tensor<2x4xf32> -> tensor<2x12xui8>
  return
}

// -----

func.func @quantize_c3(%t: tensor<2x5xf32>) {
  // expected-error @+1 {{have 5 elements, but need an even number above 0}}
  %y = sluice.quantize %t bits 4 : tensor<2x5xf32> -> tensor<2x?xui8>
  return
}

// -----

func.func @quantize_c3(%t: tensor<2x0xf32>) {
  // expected-error @+1 {{have 0 elements, but need 1 or more}}
  %y = sluice.quantize %t bits 8 : tensor<2x0xf32> -> tensor<2x?xui8>
  return
}
