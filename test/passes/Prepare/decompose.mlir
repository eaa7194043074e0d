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
