// RUN: sluice-opt %s --sluice-normalize --sluice-find-norms | FileCheck %s
// RUN: %near_miss %s | sluice-opt --sluice-normalize --sluice-find-norms \
// RUN:   | FileCheck %s --check-prefix=MISS
// MISS-NOT: sluice.{{layer|group|vector}}_norm
!x = tensor<2x3x4xf32>
!wide = tensor<2x3x4xf64>
!each = tensor<2xf64>

// CHECK-LABEL: func @two_axes_with_wide_statistics
// CHECK:         sluice.layer_norm %arg0 {axis = 1 : i64, eps = 2.500000e-01
func.func @two_axes_with_wide_statistics(%x: !x) -> !x {
  %count = arith.constant dense<12.0> : !each
  %eps = arith.constant dense<0.25> : tensor<2xf32>
  %wide = arith.extf %x : !x to !wide
  %sum = sluice.reduce sum %wide {axes = array<i64: 1, 2>} : !wide -> !each
  %mean = arith.divf %sum, %count : !each
  %means = linalg.broadcast ins(%mean : !each) outs(%wide : !wide) dimensions = [1, 2]
  %distances = arith.subf %wide, %means : !wide
  %squares = arith.mulf %distances, %distances : !wide
  %spread = sluice.reduce sum %squares {axes = array<i64: 1, 2>} : !wide -> !each
  %divisor = arith.constant dense<12.0> : !each
  // NEAR: %divisor = arith.constant dense<11.0> : !each
  %variance = arith.divf %spread, %divisor : !each
  %narrow = arith.truncf %variance : !each to tensor<2xf32>
  %floored = arith.addf %narrow, %eps : tensor<2xf32>
  %inverse = math.rsqrt %floored : tensor<2xf32>
  %factors = linalg.broadcast ins(%inverse : tensor<2xf32>) outs(%x : !x) dimensions = [1, 2]
  %centres = arith.truncf %means : !wide to !x
  %centred = arith.subf %x, %centres : !x
  %y = arith.mulf %centred, %factors : !x
  return %y : !x
}

// CHECK-LABEL: func @root_of_squares
// CHECK:         sluice.vector_norm %arg0
func.func @root_of_squares(%x: !x) -> tensor<2x3xf32> {
  %sizes = math.absf %x : !x
  %squares = arith.mulf %sizes, %sizes : !x
  // NEAR: %squares = arith.mulf %sizes, %x : !x
  %sum = sluice.reduce sum %squares {axes = array<i64: 2>} : !x -> tensor<2x3xf32>
  %y = math.sqrt %sum : tensor<2x3xf32>
  return %y : tensor<2x3xf32>
}

!image = tensor<2x6x5xf32>
!groups = tensor<2x2x3x5xf32>
!group = tensor<2x2xf32>
!channel = tensor<2x2x3x1xf32>

// CHECK-LABEL: func @slope_and_offset_of_each_channel
// CHECK:         sluice.group_norm %arg0 {{.+}} groups = 2
func.func @slope_and_offset_of_each_channel(%x: !image, %scale: tensor<2x3xf32>,
                                            %bias: tensor<2x3xf32>) -> !image {
  %eps = arith.constant dense<0.25> : !group
  %empty = tensor.empty() : !channel
  %g = tensor.expand_shape %x [[0], [1, 2], [3]] output_shape [2, 2, 3, 5] : !image into !groups
  %mean = sluice.reduce mean %g {axes = array<i64: 2, 3>} : !groups -> !group
  %means = linalg.broadcast ins(%mean : !group) outs(%g : !groups) dimensions = [2, 3]
  %distances = arith.subf %g, %means : !groups
  %squares = arith.mulf %distances, %distances : !groups
  %variance = sluice.reduce mean %squares {axes = array<i64: 2, 3>} : !groups -> !group
  %floored = arith.addf %variance, %eps : !group
  %inverse = math.rsqrt %floored : !group
  %inverses = linalg.broadcast ins(%inverse : !group) outs(%empty : !channel) dimensions = [2, 3]
  %centres = linalg.broadcast ins(%mean : !group) outs(%empty : !channel) dimensions = [2, 3]
  %scales = linalg.broadcast ins(%scale : tensor<2x3xf32>) outs(%empty : !channel) dimensions = [0, 3]
  %biases = linalg.broadcast ins(%bias : tensor<2x3xf32>) outs(%empty : !channel) dimensions = [0, 3]
  %slope = arith.mulf %inverses, %scales : !channel
  %negated = arith.negf %centres : !channel
  %shift = arith.mulf %negated, %slope : !channel
  // NEAR: %shift = arith.mulf %negated, %inverses : !channel
  %offset = arith.addf %shift, %biases : !channel
  %flat_slope = tensor.collapse_shape %slope [[0], [1, 2, 3]] : !channel into tensor<2x6xf32>
  %flat_offset = tensor.collapse_shape %offset [[0], [1, 2, 3]] : !channel into tensor<2x6xf32>
  %slopes = linalg.broadcast ins(%flat_slope : tensor<2x6xf32>) outs(%x : !image) dimensions = [2]
  %offsets = linalg.broadcast ins(%flat_offset : tensor<2x6xf32>) outs(%x : !image) dimensions = [2]
  %scaled = arith.mulf %x, %slopes : !image
  %y = arith.addf %scaled, %offsets : !image
  return %y : !image
}
