// RUN: sluice-opt %s --sluice-normalize --sluice-decompose --sluice-fuse-rows | FileCheck %s
!M = tensor<8x8xf32>
!Ids = tensor<8xi64>

// CHECK-LABEL: func @pad_and_mask_with_neighbours
// CHECK-NEXT: sluice.group loop_rank 1
// CHECK-NOT: sluice.group
// CHECK: return
func.func @pad_and_mask_with_neighbours(%x: tensor<6x6xf32>, %z: !M) -> !M {
  %0 = math.absf %x : tensor<6x6xf32>
  %1 = sluice.zero_pad2d %0 padding [1] : tensor<6x6xf32> -> !M
  %2 = arith.mulf %1, %z : !M
  %3 = sluice.tril %2 : !M
  %4 = math.exp %3 : !M
  return %4 : !M
}

// Each lookup would normalise a row again.
// CHECK-LABEL: func @a_computed_table_is_stored
// CHECK: %[[TABLE:.+]] = sluice.group
// CHECK: sluice.group
// CHECK-NEXT: sluice.embedding %[[TABLE]]
func.func @a_computed_table_is_stored(%x: !M, %ids: !Ids) -> !M {
  %table = sluice.layer_norm %x : (!M) -> !M
  %y = sluice.embedding %table[%ids] : (!M, !Ids) -> !M
  return %y : !M
}

// CHECK-LABEL: func @a_lookup_is_copied_to_each_reader
// CHECK: sluice.group
// CHECK-NEXT: sluice.embedding
// CHECK-NEXT: sluice.tril
// CHECK: sluice.group
// CHECK-NEXT: sluice.embedding
// CHECK-NEXT: sluice.triu
func.func @a_lookup_is_copied_to_each_reader(%x: !M, %ids: !Ids) -> (!M, !M) {
  %rows = sluice.embedding %x[%ids] : (!M, !Ids) -> !M
  %0 = sluice.tril %rows : !M
  %1 = sluice.triu %rows : !M
  return %0, %1 : !M, !M
}

// CHECK-LABEL: func @a_bag_with_two_readers_is_kept
// CHECK-NEXT: sluice.group
// CHECK-NEXT: sluice.embedding_bag {{.+}} {sluice.keep}
// CHECK-NOT: sluice.group
// CHECK: return
func.func @a_bag_with_two_readers_is_kept(%x: !M, %ids: tensor<8x3xi64>) -> !M {
  %bags = sluice.embedding_bag sum %x[%ids] : (!M, tensor<8x3xi64>) -> !M
  %norm = sluice.layer_norm %bags : (!M) -> !M
  %y = arith.addf %bags, %norm : !M
  return %y : !M
}

// The pad's loop skips a row that the caller wants.
// CHECK-LABEL: func @a_result_with_other_rows_stays_apart
// CHECK-COUNT-2: sluice.group
func.func @a_result_with_other_rows_stays_apart(%x: !M) -> (!M, !M) {
  %0 = arith.negf %x : !M
  %1 = sluice.pad constant %0 low [-1, 0] high [1, 0] : !M -> !M
  return %0, %1 : !M, !M
}

// CHECK-LABEL: func @a_norm_over_two_axes_is_hoisted
// CHECK-NEXT: sluice.group loop_rank 1
// CHECK: sluice.layer_norm {{.+}} {sluice.hoist}
// CHECK-NOT: sluice.group
// CHECK: return
func.func @a_norm_over_two_axes_is_hoisted(%x: tensor<2x3x4xf32>) -> tensor<2x3x4xf32> {
  %0 = sluice.layer_norm %x {axis = 1} : (tensor<2x3x4xf32>) -> tensor<2x3x4xf32>
  %1 = arith.addf %0, %x : tensor<2x3x4xf32>
  return %1 : tensor<2x3x4xf32>
}
