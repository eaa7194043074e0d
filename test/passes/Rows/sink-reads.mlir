// RUN: sluice-opt %s --split-input-file --verify-diagnostics --sluice-linalg-pipeline | FileCheck %s

// CHECK-NOT: memref.load
// CHECK: sluice.kernel
// CHECK-NEXT: memref.load %arg1[]
func.func @diagonal_from_data(%x: tensor<4x4xf32>, %at: tensor<index>) -> tensor<4x4xf32> {
  %k = tensor.extract %at[] : tensor<index>
  %y = sluice.tril %x diagonal %k : tensor<4x4xf32>
  return %y : tensor<4x4xf32>
}

// -----

func.func @size_from_data(%at: tensor<index>, %v: f32) -> tensor<?xf32> {
  // expected-error @+1 {{depends on the data of a tensor; pass it as a scalar argument}}
  %n = tensor.extract %at[] : tensor<index>
  %y = tensor.splat %v[%n] : tensor<?xf32>
  return %y : tensor<?xf32>
}
