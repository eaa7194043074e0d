// RUN: sluice-opt %s --sluice-linalg-pipeline | FileCheck %s

// The product goes through each span of the pad. The spans meet, so every byte is written once.
// CHECK-LABEL: func @spans
// CHECK: %[[Y:.+]] = sluice.output 0
// CHECK: scf.forall (%[[ROW:.+]]) in
// CHECK-NOT: memref.alloca
// CHECK: memref.subview %[[Y]][%[[ROW]], 0] [1, 2]
// CHECK: arith.mulf
// CHECK: memref.subview %[[Y]][%[[ROW]], 2] [1, 8]
// CHECK: arith.mulf
// CHECK: memref.subview %[[Y]][%[[ROW]], 10] [1, 3]
// CHECK: arith.mulf
// CHECK-NOT: linalg.generic
// CHECK: return
func.func @spans(%x: tensor<?x8xf32>, %z: tensor<?x13xf32>) -> tensor<?x13xf32> {
  %0 = sluice.pad constant %x low [0, 2] high [0, 3] : tensor<?x8xf32> -> tensor<?x13xf32>
  %y = arith.mulf %0, %z : tensor<?x13xf32>
  return %y : tensor<?x13xf32>
}

// CHECK-LABEL: func @an_id_is_checked_before_use
// CHECK: %[[OK:.+]] = arith.cmpi ult, %[[ID:.+]], %{{.+}} : index
// CHECK: sluice.require %[[OK]], "arg1[{}] is {}, but 'arg0' has {} rows"
// CHECK: memref.subview %arg0[%[[ID]], 0]
func.func @an_id_is_checked_before_use(%t: tensor<9x8xf32>, %i: tensor<?xi32>) -> tensor<?x8xf32> {
  %y = sluice.embedding %t[%i] : (tensor<9x8xf32>, tensor<?xi32>) -> tensor<?x8xf32>
  return %y : tensor<?x8xf32>
}

// CHECK-LABEL: func @blocks_share_one_body
// CHECK-SAME: memref<2x2xi8, strided<[?, 1]>>
// CHECK: sluice.pick %{{.+}} of [0, 2, 4]
// CHECK: sluice.pick_row
// CHECK-COUNT-3: linalg.generic
// CHECK-NOT: linalg.generic
func.func @blocks_share_one_body(%a: tensor<2x2xi1>) -> tensor<6x6xi1> {
  %y = sluice.block_diag %a, %a, %a : (tensor<2x2xi1>, tensor<2x2xi1>, tensor<2x2xi1>) -> tensor<6x6xi1>
  return %y : tensor<6x6xi1>
}
