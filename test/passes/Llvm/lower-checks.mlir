// RUN: sluice-opt %s --sluice-lower-checks | FileCheck %s

// CHECK: sluice.checks = ["n is {} (lower-checks.mlir:[[@LINE+7]])"]
// CHECK: cf.cond_br %arg2 weights({{.+}}), ^{{.+}}, ^[[FAILURE:.+]]
// CHECK: ^[[FAILURE]]:
// CHECK: llvm.store
// CHECK: %[[NUMBER:.+]] = arith.constant 1 : i32
// CHECK: return %[[NUMBER]]
func.func @plan(%frame: !llvm.ptr, %values: !llvm.ptr, %ok: i1, %n: index) -> i32 {
  sluice.require %ok, "n is {}"(%n)
  %zero = arith.constant 0 : i32
  return %zero : i32
}
