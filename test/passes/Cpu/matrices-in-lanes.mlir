// RUN: sluice-opt %s --sluice-cpu-pipeline | FileCheck %s

// Four small matrices share each square root and division.
// CHECK-LABEL: llvm.func @ranks.kernel0
// CHECK:         llvm.intr.sqrt{{.*}}vector<4xf64>
// CHECK:         llvm.fdiv {{.*}} : vector<4xf64>
func.func @ranks(%x: tensor<?x8x8xf32>) -> tensor<?xi64> {
  %rank = sluice.matrix_rank %x : (tensor<?x8x8xf32>) -> tensor<?xi64>
  return %rank : tensor<?xi64>
}
