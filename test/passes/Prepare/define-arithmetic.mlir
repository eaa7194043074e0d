// RUN: sluice-opt %s --sluice-define-arithmetic --canonicalize | FileCheck %s

// CHECK-LABEL: func @flags_go
// CHECK-NEXT: arith.addi %arg0, %arg0 : i32
// CHECK-NEXT: arith.addf %arg1, %arg1 : f32
func.func @flags_go(%i: i32, %x: f32) -> (i32, f32) {
  %0 = arith.addi %i, %i overflow<nsw> : i32
  %1 = arith.addf %x, %x fastmath<fast> : f32
  return %0, %1 : i32, f32
}

// CHECK-LABEL: func @constant_shifts_cost_nothing
// CHECK: %[[ZERO:.+]] = arith.constant 0 : i32
// CHECK: %[[SHIFTED:.+]] = arith.shli
// CHECK-NEXT: return %[[SHIFTED]], %[[ZERO]]
func.func @constant_shifts_cost_nothing(%i: i32) -> (i32, i32) {
  %c3 = arith.constant 3 : i32
  %c32 = arith.constant 32 : i32
  %0 = arith.shli %i, %c3 : i32
  %1 = arith.shli %i, %c32 : i32
  return %0, %1 : i32, i32
}
