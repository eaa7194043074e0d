// RUN: sluice-opt %s --split-input-file --verify-diagnostics --sluice-linalg-pipeline | FileCheck %s

// CHECK-LABEL: @reads_come_first
// CHECK-SAME: sluice.inout = array<i64: 0>, sluice.names = ["t", "arg1", "arg2", "arg3", "result1"]
// CHECK: sluice.output 0
// CHECK-NOT: sluice.output
// CHECK: guarded
!t = tensor<?x4xf32>
!i = tensor<?xi64>
func.func @reads_come_first(%t: !t {sluice.inout, sluice.name = "t"}, %i: !i, %g: !t, %r: f32) -> (!t, !t) {
  %new = sluice.update_tables sum %t[%i] offsets %i by sgd grad %g rate %r : (!t, !i, !i, !t, f32) -> !t
  %rows = sluice.embedding %t[%i] : (!t, !i) -> !t
  return %new, %rows : !t, !t
}

// -----

!t = tensor<?x4xf32>
!i = tensor<?xi64>
func.func @unmarked(%t: !t {sluice.name = "t"}, %i: !i, %g: !t, %r: f32) -> (!t) {
  // expected-error @+1 {{'t' is updated in place, so it must be an argument marked}}
  %new = sluice.update_tables sum %t[%i] offsets %i by sgd grad %g rate %r : (!t, !i, !i, !t, f32) -> !t
  return %new : !t
}

// -----

!t = tensor<?x4xf32>
!i = tensor<?xi64>
// expected-error @+1 {{but the entry returns no update of it}}
func.func @never_updated(%t: !t {sluice.inout, sluice.name = "t"}, %i: !i, %g: !t, %r: f32) -> (!t) {
  return %g : !t
}

// -----

!t = tensor<?x4xf32>
!i = tensor<?xi64>
func.func @old_value_returned(%t: !t {sluice.inout, sluice.name = "t"}, %i: !i, %g: !t, %r: f32) -> (!t, !t) {
  // expected-error @+1 {{it cannot also be returned, give a scalar, or go into an update twice}}
  %new = sluice.update_tables sum %t[%i] offsets %i by sgd grad %g rate %r : (!t, !i, !i, !t, f32) -> !t
  return %new, %t : !t, !t
}

// -----

!t = tensor<?x4xf32>
!i = tensor<?xi64>
func.func @its_own_gradient(%t: !t {sluice.inout, sluice.name = "t"}, %i: !i, %g: !t, %r: f32) -> (!t) {
  // expected-error @+1 {{or go into an update twice}}
  %new = sluice.update_tables sum %t[%i] offsets %i by sgd grad %t rate %r : (!t, !i, !i, !t, f32) -> !t
  return %new : !t
}

// -----

!t = tensor<?x4xf32>
!i = tensor<?xi64>
func.func @new_value_read(%t: !t {sluice.inout, sluice.name = "t"}, %i: !i, %g: !t, %r: f32) -> (!t, !t) {
  // expected-error @+1 {{its new value must be returned once, and used for nothing else}}
  %new = sluice.update_tables sum %t[%i] offsets %i by sgd grad %g rate %r : (!t, !i, !i, !t, f32) -> !t
  %rows = sluice.embedding %new[%i] : (!t, !i) -> !t
  return %new, %rows : !t, !t
}
