// DEFINE: %{find} = sluice-opt --sluice-normalize --canonicalize --sluice-find-triangles \
// DEFINE:   --sluice-find-reductions
// RUN: %{find} %s | FileCheck %s
// RUN: %near_miss %s | %{find} | FileCheck %s --check-prefix=MISS
// MISS-NOT: sluice.{{reduce|tri}}
#each = affine_map<(i, j) -> (i, j)>
#row = affine_map<(i, j) -> (i)>
!x = tensor<4x8xf32>

// CHECK-LABEL: func @sum_into_a_kept_axis
// CHECK:         sluice.reduce sum %arg0 {axes = array<i64: 0>
func.func @sum_into_a_kept_axis(%x: !x) -> tensor<1x8xf32> {
  %start = arith.constant dense<0.0> : tensor<1x8xf32>
  // NEAR: %start = arith.constant dense<1.0> : tensor<1x8xf32>
  %y = linalg.generic {indexing_maps = [#each, affine_map<(i, j) -> (0, j)>],
                       iterator_types = ["reduction", "parallel"]}
      ins(%x : !x) outs(%start : tensor<1x8xf32>) {
  ^body(%term: f32, %total: f32):
    %sum = arith.addf %total, %term : f32
    linalg.yield %sum : f32
  } -> tensor<1x8xf32>
  return %y : tensor<1x8xf32>
}

// CHECK-LABEL: func @maximum_whose_position_is_unused
// CHECK:         sluice.reduce max %arg0 {axes = array<i64: 1>
func.func @maximum_whose_position_is_unused(%x: !x) -> tensor<4xf32> {
  %lowest = arith.constant dense<0xFF800000> : tensor<4xf32>
  %first = arith.constant dense<0> : tensor<4xindex>
  %y, %at = linalg.generic {indexing_maps = [#each, #row, #row],
                            iterator_types = ["parallel", "reduction"]}
      ins(%x : !x) outs(%lowest, %first : tensor<4xf32>, tensor<4xindex>) {
  ^body(%term: f32, %most: f32, %place: index):
    %column = linalg.index 1 : index
    %wins = arith.cmpf ogt, %term, %most : f32
    %next = arith.select %wins, %column, %place : index
    %larger = arith.maximumf %term, %most : f32
    // NEAR: %larger = arith.maxnumf %term, %most : f32
    linalg.yield %larger, %next : f32, index
  } -> (tensor<4xf32>, tensor<4xindex>)
  return %y : tensor<4xf32>
}

// CHECK-LABEL: func @lower_triangle
// CHECK:         sluice.tril %arg0
func.func @lower_triangle(%x: !x) -> !x {
  %fill = arith.constant 0.0 : f32
  // NEAR: %fill = arith.constant -0.0 : f32
  %y = linalg.generic {indexing_maps = [#each, #each], iterator_types = ["parallel", "parallel"]}
      ins(%x : !x) outs(%x : !x) {
  ^body(%element: f32, %unused: f32):
    %row = linalg.index 0 : index
    %column = linalg.index 1 : index
    %is_kept = arith.cmpi sle, %column, %row : index
    %kept = arith.select %is_kept, %element, %fill : f32
    linalg.yield %kept : f32
  } -> !x
  return %y : !x
}
