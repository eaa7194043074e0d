// RUN: sluice-opt %s --sluice-normalize --sluice-find-softmax | FileCheck %s
!scores = tensor<4x4xf32>

// CHECK-LABEL: func @masked
// CHECK-SAME:    (%[[X:[a-z0-9]+]]:
// CHECK-NEXT:    %[[ONE:.+]] = arith.constant 1 : index
// CHECK-NEXT:    %[[Y:.+]] = sluice.causal_softmax %[[X]] diagonal %[[ONE]]
// CHECK-NEXT:    return %[[Y]]
func.func @masked(%x: !scores) -> !scores {
  %lowest = arith.constant dense<0xFF800000> : !scores
  %mask = sluice.triu %lowest diagonal 2 : !scores
  %z = arith.addf %x, %mask : !scores
  %y = linalg.softmax dimension(1) ins(%z : !scores) outs(%x : !scores) -> !scores
  return %y : !scores
}

// CHECK-LABEL: func @along_columns
// CHECK-NOT:     causal_softmax
func.func @along_columns(%x: !scores) -> !scores {
  %lowest = arith.constant dense<0xFF800000> : !scores
  %mask = sluice.triu %lowest diagonal 2 : !scores
  %z = arith.addf %x, %mask : !scores
  %y = linalg.softmax dimension(0) ins(%z : !scores) outs(%x : !scores) -> !scores
  return %y : !scores
}

// The zeros take part.
// CHECK-LABEL: func @zeroed
// CHECK-NOT:     causal_softmax
func.func @zeroed(%x: !scores) -> !scores {
  %z = sluice.tril %x : !scores
  %y = linalg.softmax dimension(1) ins(%z : !scores) outs(%x : !scores) -> !scores
  return %y : !scores
}

// Each element is divided by a sum of copies of itself.
// CHECK-LABEL: func @sum_along_another_loop
// CHECK-NOT:     causal_softmax
func.func @sum_along_another_loop(%x: !scores, %other: tensor<3xf32>) -> !scores {
  %lowest = arith.constant dense<0xFF800000> : !scores
  %zeros = arith.constant dense<0.0> : !scores
  %starts = arith.constant dense<0xFF800000> : tensor<4xf32>
  %mask = sluice.triu %lowest diagonal 1 : !scores
  %z = arith.addf %x, %mask : !scores
  %most = linalg.reduce {arith.maximumf} ins(%z : !scores) outs(%starts : tensor<4xf32>) dimensions = [1]
  %mosts = linalg.broadcast ins(%most : tensor<4xf32>) outs(%x : !scores) dimensions = [1]
  %below = arith.subf %z, %mosts : !scores
  %powers = math.exp %below : !scores
  %sums = linalg.generic {
      indexing_maps = [affine_map<(i, j, k) -> (i, j)>, affine_map<(i, j, k) -> (k)>, affine_map<(i, j, k) -> (i, j)>],
      iterator_types = ["parallel", "parallel", "reduction"]}
      ins(%powers, %other : !scores, tensor<3xf32>) outs(%zeros : !scores) {
  ^bb0(%power: f32, %unused: f32, %total: f32):
    %next = arith.addf %total, %power : f32
    linalg.yield %next : f32
  } -> !scores
  %y = arith.divf %powers, %sums : !scores
  return %y : !scores
}
