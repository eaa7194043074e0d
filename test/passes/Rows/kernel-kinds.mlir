// RUN: sluice-opt %s --split-input-file --sluice-linalg-pipeline=grad=arg0,arg1 | FileCheck %s

// One kernel reads the rows and writes their gradient and partial sums. Two small ones merge those.
// CHECK-LABEL: func @norm_backward
// CHECK:         sluice.grain rows
// CHECK:         sluice.kernel
// CHECK:           scf.forall
// CHECK:             scf.for
// CHECK-COUNT-2: sluice.kernel
// CHECK-NOT:     sluice.kernel
func.func @norm(%x: tensor<?x64xf32>, %g: tensor<64xf32>) -> tensor<?x64xf32> {
  %y = sluice.layer_norm %x scale %g : (tensor<?x64xf32>, tensor<64xf32>) -> tensor<?x64xf32>
  return %y : tensor<?x64xf32>
}

// -----

// The updates of a bag never exist: the only floats in the workspace are the sums of long runs.
// CHECK-LABEL: func @bag(
// CHECK-LABEL: func @bag_backward
// CHECK:         sluice.grain ids
// CHECK-NOT:     memref.alloc({{.*}}x64xf32>
// CHECK:         {serial}
// CHECK:         memref.alloc({{.*}} : memref<?x64xf32>
// CHECK-NOT:     memref.alloc({{.*}}x64xf32>
func.func @bag(%table: tensor<?x64xf32>, %w: tensor<?x8xf32>, %ids: tensor<?x8xi64>) -> tensor<?x64xf32> {
  %y = sluice.embedding_bag sum %table[%ids] weights %w {sparse}
      : (tensor<?x64xf32>, tensor<?x8xi64>, tensor<?x8xf32>) -> tensor<?x64xf32>
  return %y : tensor<?x64xf32>
}
