// RUN: sluice-opt %s --sluice-linalg-pipeline --sluice-cpu-view-joined-rows --sluice-cpu-recut-rows | FileCheck %s

// CHECK-LABEL: func @short_rows
// CHECK: memref.reinterpret_cast %arg0
// CHECK: scf.if
// CHECK-NEXT: scf.forall
// CHECK: } else {
// CHECK-NEXT: scf.forall
func.func @short_rows(%x: tensor<?x3xf32>) -> tensor<?x3xf32> {
  %y = arith.negf %x : tensor<?x3xf32>
  return %y : tensor<?x3xf32>
}

// CHECK-LABEL: func @whole_lines
// CHECK-NOT: memref.reinterpret_cast
func.func @whole_lines(%x: tensor<?x16xf32>) -> tensor<?x16xf32> {
  %y = arith.negf %x : tensor<?x16xf32>
  return %y : tensor<?x16xf32>
}

// CHECK-LABEL: func @long_rows
// CHECK: scf.forall (%{{.+}}, %{{.+}}) in (7, 2)
func.func @long_rows(%x: tensor<2x100000xf32>) -> tensor<2x100000xf32> {
  %y = sluice.tril %x : tensor<2x100000xf32>
  return %y : tensor<2x100000xf32>
}

// A reduction needs all of its row.
// CHECK-LABEL: func @long_norm
// CHECK: scf.forall (%{{[^,]+}}) in (2)
func.func @long_norm(%x: tensor<2x100000xf32>) -> tensor<2x100000xf32> {
  %y = sluice.rms_norm %x {eps = 1.0e-6} : (tensor<2x100000xf32>) -> tensor<2x100000xf32>
  return %y : tensor<2x100000xf32>
}

// CHECK-LABEL: func @joined_rows
// CHECK: llvm.inttoptr
// CHECK: scf.if
// CHECK-NEXT: scf.for
func.func @joined_rows(%x: tensor<?x8x20xf32>) -> tensor<?x8x20xf32> {
  %y = sluice.rms_norm %x {axis = 1, eps = 1.0e-6} : (tensor<?x8x20xf32>) -> tensor<?x8x20xf32>
  return %y : tensor<?x8x20xf32>
}

// RUN: sluice compile %s --entry tall_table --grad table --explain | FileCheck %s --check-prefix=TALL
// The loop over the chunks of a long list is not cut again.
// TALL-NOT: 611 x
func.func @tall_table(%table: tensor<10000000x4xf32>, %ids: tensor<9xi64>) -> tensor<9x4xf32> {
  %y = sluice.embedding %table[%ids] : (tensor<10000000x4xf32>, tensor<9xi64>) -> tensor<9x4xf32>
  return %y : tensor<9x4xf32>
}

// A kernel for the chunks of the sum, one that merges them, and the usual one for many rows.
// CHECK-LABEL: func @one_huge_row
// CHECK: sluice.threads
// CHECK: scf.forall ({{.+}}) in ({{.*}}256{{.*}})
// CHECK: sluice.kernel
// CHECK: arith.addf {{.+}} : f64
// CHECK: sluice.kernel
// CHECK: linalg.generic
func.func @one_huge_row(%x: tensor<?x1048576xf32>) -> tensor<?x1xf32> {
  %y = sluice.reduce sum %x {axes = array<i64: 1>, keepdim} : tensor<?x1048576xf32> -> tensor<?x1xf32>
  return %y : tensor<?x1xf32>
}
