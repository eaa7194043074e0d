// RUN: sluice-opt %s --sluice-normalize --sluice-find-norms | FileCheck %s
!x = tensor<4x4xf32>
!row = tensor<4xf32>

// CHECK-LABEL: func @taken_apart
// CHECK-NEXT:    %[[Y:.+]] = sluice.layer_norm %arg0 {eps = 2.500000e-01
// CHECK-NEXT:    return %[[Y]]
func.func @taken_apart(%x: !x) -> !x {
  %mean = sluice.reduce mean %x {axes = array<i64: 1>} : !x -> !row
  %means = linalg.broadcast ins(%mean : !row) outs(%x : !x) dimensions = [1]
  %c = arith.subf %x, %means : !x
  %squares = arith.mulf %c, %c : !x
  %spread = sluice.reduce mean %squares {axes = array<i64: 1>} : !x -> !row
  %eps = arith.constant dense<0.25> : !row
  %sum = arith.addf %spread, %eps : !row
  %inverse = math.rsqrt %sum : !row
  %factors = linalg.broadcast ins(%inverse : !row) outs(%x : !x) dimensions = [1]
  %y = arith.mulf %c, %factors : !x
  return %y : !x
}

// The mean is that of the columns, so only the rest is a norm.
// CHECK-LABEL: func @other_mean
// CHECK-NOT:     layer_norm
// CHECK:         sluice.rms_norm
func.func @other_mean(%x: !x) -> !x {
  %mean = sluice.reduce mean %x {axes = array<i64: 0>} : !x -> !row
  %means = linalg.broadcast ins(%mean : !row) outs(%x : !x) dimensions = [1]
  %c = arith.subf %x, %means : !x
  %squares = arith.mulf %c, %c : !x
  %spread = sluice.reduce mean %squares {axes = array<i64: 1>} : !x -> !row
  %eps = arith.constant dense<0.25> : !row
  %sum = arith.addf %spread, %eps : !row
  %inverse = math.rsqrt %sum : !row
  %factors = linalg.broadcast ins(%inverse : !row) outs(%x : !x) dimensions = [1]
  %y = arith.mulf %c, %factors : !x
  return %y : !x
}

// CHECK-LABEL: func @other_squares
// CHECK-NOT:     _norm
func.func @other_squares(%x: !x) -> !x {
  %mean = sluice.reduce mean %x {axes = array<i64: 1>} : !x -> !row
  %means = linalg.broadcast ins(%mean : !row) outs(%x : !x) dimensions = [1]
  %c = arith.subf %x, %means : !x
  %squares = arith.mulf %x, %x : !x
  %spread = sluice.reduce mean %squares {axes = array<i64: 1>} : !x -> !row
  %eps = arith.constant dense<0.25> : !row
  %sum = arith.addf %spread, %eps : !row
  %inverse = math.rsqrt %sum : !row
  %factors = linalg.broadcast ins(%inverse : !row) outs(%x : !x) dimensions = [1]
  %y = arith.mulf %c, %factors : !x
  return %y : !x
}
