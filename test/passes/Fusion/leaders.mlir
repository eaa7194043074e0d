// RUN: sluice-opt %s --split-input-file --sluice-normalize --sluice-decompose --sluice-fuse-rows | FileCheck %s

// The sum that feeds it and the one that follows both run inside its sweep.
// CHECK-LABEL: func @both_sides_of_a_leader
// CHECK:         sluice.group loop_rank 1
// CHECK:           arith.mulf
// CHECK-NOT:     sluice.group
// CHECK:           sluice.norm_grad
// CHECK-NOT:     sluice.group
// CHECK:           arith.addf
// CHECK-NOT:     sluice.group
func.func @both_sides_of_a_leader(%x: tensor<?x8xf32>, %dy: tensor<?x8xf32>) -> (tensor<?x8xf32>, tensor<8xf32>) {
  %square = arith.mulf %x, %x : tensor<?x8xf32>
  %dx, %dbias = sluice.norm_grad %square, %dy {eps = 1.0e-5, centred, of_bias}
      : (tensor<?x8xf32>, tensor<?x8xf32>) -> (tensor<?x8xf32>, tensor<8xf32>)
  %sum = arith.addf %dx, %dy : tensor<?x8xf32>
  return %sum, %dbias : tensor<?x8xf32>, tensor<8xf32>
}

// -----

// CHECK-LABEL: func @one_leader_in_a_group
// CHECK:         sluice.group
// CHECK-NEXT:      sluice.instance_norm
// CHECK-NEXT:      sluice.yield
// CHECK:         sluice.group
// CHECK-NEXT:      sluice.group_norm
// CHECK-NOT:     sluice.group
func.func @one_leader_in_a_group(%x: tensor<2x4x8xf32>) -> tensor<2x4x8xf32> {
  %a = sluice.instance_norm %x : (tensor<2x4x8xf32>) -> tensor<2x4x8xf32>
  %b = sluice.group_norm %x {groups = 2} : (tensor<2x4x8xf32>) -> tensor<2x4x8xf32>
  %y = arith.addf %a, %b : tensor<2x4x8xf32>
  return %y : tensor<2x4x8xf32>
}

// -----

// The pad has rows that the norm has not.
// CHECK-LABEL: func @other_rows
// CHECK:         sluice.instance_norm
// CHECK-NEXT:    sluice.yield
func.func @other_rows(%x: tensor<2x4x8xf32>) -> tensor<2x5x8xf32> {
  %a = sluice.instance_norm %x : (tensor<2x4x8xf32>) -> tensor<2x4x8xf32>
  %y = sluice.pad constant %a low [0, 1, 0] high [0, 0, 0] : tensor<2x4x8xf32> -> tensor<2x5x8xf32>
  return %y : tensor<2x5x8xf32>
}

// -----

// CHECK-LABEL: func @a_row_sum_joins_its_reader
// CHECK:         sluice.group
// CHECK-NOT:     sluice.group
// CHECK:           sluice.total squares
// CHECK-NOT:     sluice.group
// CHECK:           arith.divf
// CHECK-NOT:     sluice.group
func.func @a_row_sum_joins_its_reader(%x: tensor<?x8xf32>) -> tensor<?x8xf32> {
  %y = sluice.normalize %x {axis = 1} : tensor<?x8xf32>
  return %y : tensor<?x8xf32>
}
