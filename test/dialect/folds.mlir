// RUN: sluice-opt %s --canonicalize | FileCheck %s
!M = tensor<4x4xf32>
!Any = tensor<?x?xf32>

// CHECK-LABEL: func @ops_that_change_nothing
// CHECK-NEXT: return %arg0
func.func @ops_that_change_nothing(%x: !M) -> !M {
  %0 = sluice.tril %x diagonal 3 : !M
  %1 = sluice.triu %0 diagonal -3 : !M
  %2 = sluice.pad reflect %1 low [0, 0] high [0, 0] : !M -> !M
  %3 = sluice.block_diag %2 : (!M) -> !M
  return %3 : !M
}

// CHECK-LABEL: func @masks_that_take_one_corner
// CHECK: sluice.tril %arg0 diagonal 2
// CHECK: sluice.triu %{{.+}} diagonal -2
func.func @masks_that_take_one_corner(%x: !M) -> !M {
  %0 = sluice.tril %x diagonal 2 : !M
  %1 = sluice.triu %0 diagonal -2 : !M
  return %1 : !M
}

// CHECK-LABEL: func @nested_masks_keep_the_stricter
// CHECK-NEXT: sluice.tril %arg0 diagonal -1
// CHECK-NEXT: sluice.triu %arg0 diagonal 2
// CHECK-NEXT: return
func.func @nested_masks_keep_the_stricter(%x: !M) -> (!M, !M) {
  %k = arith.constant -1 : index
  %0 = sluice.tril %x diagonal %k : !M
  %1 = sluice.tril %0 diagonal 2 : !M
  %2 = sluice.triu %x diagonal 2 : !M
  %3 = sluice.triu %2 : !M
  return %1, %3 : !M, !M
}

// CHECK-LABEL: func @constant_amounts_and_fills
// CHECK: sluice.pad constant %arg0 low [5, 0] high [0, 5] :
// CHECK: sluice.pad constant %arg0 low [1, 0] high [0, 0] fill
// CHECK: sluice.pad reflect %arg0 low [%{{.+}}, 0]
func.func @constant_amounts_and_fills(%x: !M) -> (!Any, !Any, !Any) {
  %five = arith.constant 5 : index
  %zero = arith.constant 0.0 : f32
  %negative_zero = arith.constant -0.0 : f32
  %0 = sluice.pad constant %x low [%five, 0] high [0, %five] fill %zero : f32 : !M -> !Any
  %1 = sluice.pad constant %x low [1, 0] high [0, 0] fill %negative_zero : f32 : !M -> !Any
  // Folding this amount would give an op that does not verify.
  %2 = sluice.pad reflect %x low [%five, 0] high [0, 0] : !M -> !Any
  return %0, %1, %2 : !Any, !Any, !Any
}

// CHECK-LABEL: func @zero_pad_is_pad
// CHECK-NEXT: sluice.pad constant %arg0 low [3, 1] high [4, 2]
func.func @zero_pad_is_pad(%x: !M) -> tensor<11x7xf32> {
  %y = sluice.zero_pad2d %x padding [1, 2, 3, 4] : !M -> tensor<11x7xf32>
  return %y : tensor<11x7xf32>
}

// CHECK-LABEL: func @idle_options_go
// CHECK-NEXT: sluice.embedding_bag sum %arg0[%arg1] :
// CHECK-NEXT: sluice.layer_norm %{{.+}} : (tensor<4x4xf32>) -> tensor<4x4xf32>
func.func @idle_options_go(%x: !M, %ids: tensor<4x4xi64>) -> !M {
  %ones = arith.constant dense<1.0> : !M
  %0 = sluice.embedding_bag sum %x[%ids] weights %ones {max_norm = 0x7FF0000000000000 : f64}
      : (!M, tensor<4x4xi64>, !M) -> !M
  %1:3 = sluice.layer_norm %0 {statistics, variance} : (!M) -> (!M, tensor<4xf32>, tensor<4xf32>)
  return %1#0 : !M
}
