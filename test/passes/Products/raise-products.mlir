// RUN: sluice-opt %s --sluice-normalize --sluice-raise-products --canonicalize | FileCheck %s
!x = tensor<?x8xf32>
!w = tensor<8x8xf32>
#rows = affine_map<(m, n, k) -> (m, k)>
#matrix = affine_map<(m, n, k) -> (k, n)>
#sums = affine_map<(m, n, k) -> (m, n)>

// CHECK-LABEL: func @takes_in_a_transpose
// CHECK-SAME:    (%[[X:[a-z0-9]+]]: tensor<?x8xf32>, %[[W:[a-z0-9]+]]:
// CHECK:         sluice.product %[[X]], %[[W]] {transposed}
// CHECK:         arith.addf
func.func @takes_in_a_transpose(%x: !x, %w: !w) -> !x {
  %t = linalg.transpose ins(%w : !w) outs(%w : !w) permutation = [1, 0]
  %y = linalg.matmul ins(%x, %t : !x, !w) outs(%x : !x) -> !x
  return %y : !x
}

// CHECK-LABEL: func @keeps_the_largest_term
// CHECK-NOT:     sluice.product
func.func @keeps_the_largest_term(%x: !x, %w: !w) -> !x {
  %y = linalg.generic {indexing_maps = [#rows, #matrix, #sums],
                       iterator_types = ["parallel", "parallel", "reduction"]}
      ins(%x, %w : !x, !w) outs(%x : !x) {
  ^bb0(%p: f32, %q: f32, %total: f32):
    %term = arith.mulf %p, %q : f32
    %most = arith.maximumf %total, %term : f32
    linalg.yield %most : f32
  } -> !x
  return %y : !x
}

// CHECK-LABEL: func @integers
// CHECK-NOT:     sluice.product
func.func @integers(%x: tensor<8x8xi32>) -> tensor<8x8xi32> {
  %y = linalg.matmul ins(%x, %x : tensor<8x8xi32>, tensor<8x8xi32>) outs(%x : tensor<8x8xi32>)
      -> tensor<8x8xi32>
  return %y : tensor<8x8xi32>
}
