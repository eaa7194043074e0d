// RUN: sluice-opt %s --sluice-normalize --sluice-decompose | FileCheck %s

// CHECK-LABEL: func @norm_over_two_axes
// CHECK: %[[ROWS:.+]] = tensor.collapse_shape %arg0 {{\[}}[0], [1, 2]]
// CHECK: %[[Y:.+]] = sluice.layer_norm %[[ROWS]] : (tensor<?x12xf32>)
// CHECK: tensor.expand_shape %[[Y]]
func.func @norm_over_two_axes(%x: tensor<?x3x4xf32>) -> tensor<?x3x4xf32> {
  %y = sluice.layer_norm %x {axis = 1} : (tensor<?x3x4xf32>) -> tensor<?x3x4xf32>
  return %y : tensor<?x3x4xf32>
}

// CHECK-LABEL: func @uses_for_shape_go
// CHECK: %[[N:.+]] = tensor.dim %arg0
// CHECK: %[[EMPTY:.+]] = tensor.empty(%[[N]])
// CHECK: outs(%[[EMPTY]]
// CHECK: return %{{.+}}, %[[N]]
func.func @uses_for_shape_go(%x: tensor<?xf32>) -> (tensor<?xf32>, index) {
  %y = arith.negf %x : tensor<?xf32>
  %c0 = arith.constant 0 : index
  %n = tensor.dim %y, %c0 : tensor<?xf32>
  return %y, %n : tensor<?xf32>, index
}

// CHECK-LABEL: func @only_a_sum_of_rows_from_zero_leaves_linalg
// CHECK:         sluice.total sum %{{.+}} over [1]
// CHECK-COUNT-2: iterator_types = [{{.*}}"reduction"
func.func @only_a_sum_of_rows_from_zero_leaves_linalg(%x: tensor<4x4xf32>, %start: tensor<4xf32>)
    -> (tensor<4xf32>, tensor<4xf32>, tensor<4xf32>) {
  %zeros = arith.constant dense<0.0> : tensor<4xf32>
  %rows = linalg.generic {
      indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (i)>],
      iterator_types = ["parallel", "reduction"]}
      ins(%x : tensor<4x4xf32>) outs(%zeros : tensor<4xf32>) {
  ^body(%term: f32, %total: f32):
    %sum = arith.addf %total, %term : f32
    linalg.yield %sum : f32
  } -> tensor<4xf32>
  %columns = linalg.generic {
      indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (j)>],
      iterator_types = ["reduction", "parallel"]}
      ins(%x : tensor<4x4xf32>) outs(%zeros : tensor<4xf32>) {
  ^body(%term: f32, %total: f32):
    %sum = arith.addf %total, %term : f32
    linalg.yield %sum : f32
  } -> tensor<4xf32>
  %added = linalg.generic {
      indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (i)>],
      iterator_types = ["parallel", "reduction"]}
      ins(%x : tensor<4x4xf32>) outs(%start : tensor<4xf32>) {
  ^body(%term: f32, %total: f32):
    %sum = arith.addf %total, %term : f32
    linalg.yield %sum : f32
  } -> tensor<4xf32>
  return %rows, %columns, %added : tensor<4xf32>, tensor<4xf32>, tensor<4xf32>
}
