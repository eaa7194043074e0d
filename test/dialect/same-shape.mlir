// RUN: sluice-opt %s --canonicalize | FileCheck %s
#coo = #sparse_tensor.encoding<{map = (i, j) -> (i : compressed(nonunique), j : singleton)}>
#csr = #sparse_tensor.encoding<{map = (i, j) -> (i : dense, j : compressed)}>

// CHECK-LABEL: func @static
// CHECK: return %true, %false, %false
func.func @static(%coo: tensor<2x3xf32, #coo>, %csr: tensor<2x3xi8, #csr>, %other: tensor<?x4xf32>,
                  %flat: tensor<?xf32>) -> (i1, i1, i1) {
  %equal = sluice.is_same_shape %coo, %csr : tensor<2x3xf32, #coo>, tensor<2x3xi8, #csr>
  %wider = sluice.is_same_shape %csr, %other : tensor<2x3xi8, #csr>, tensor<?x4xf32>
  %lower = sluice.is_same_shape %flat, %other : tensor<?xf32>, tensor<?x4xf32>
  return %equal, %wider, %lower : i1, i1, i1
}

// CHECK-LABEL: func @two_unknown_sizes_may_differ
// CHECK: sluice.is_same_shape
func.func @two_unknown_sizes_may_differ(%x: tensor<?x3xf32>, %y: tensor<?x3xf32>) -> i1 {
  %same = sluice.is_same_shape %x, %y : tensor<?x3xf32>, tensor<?x3xf32>
  return %same : i1
}
