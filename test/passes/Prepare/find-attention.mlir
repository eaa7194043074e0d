// RUN: sluice-opt %s --sluice-linalg-pipeline --mlir-print-ir-after=sluice-find-attention \
// RUN:   --mlir-disable-threading -o /dev/null 2>&1 | FileCheck %s
!m = tensor<4x4xf32>

// CHECK-LABEL: func @scaled_and_filled
// CHECK:         sluice.attention {{.*}} mask {{.*}} {masked_score = -9.0{{.*}}, scale = 5.0{{0*}}e-01
func.func @scaled_and_filled(%q: !m, %k: !m, %v: !m, %other: !m, %keep: tensor<4x4xi1>) -> !m {
  %zeros = arith.constant dense<0.0> : !m
  %s = linalg.matmul ins(%q, %k : !m, !m) outs(%zeros : !m) -> !m
  %two = arith.constant dense<2.0> : !m
  %low = arith.constant dense<-9.0> : !m
  %h = arith.divf %s, %two : !m
  %z = arith.select %keep, %h, %low : tensor<4x4xi1>, !m
  %p = sluice.softmax %z : !m
  %y = linalg.matmul ins(%p, %v : !m, !m) outs(%zeros : !m) -> !m
  return %y : !m
}

// CHECK-LABEL: func @along_the_queries
// CHECK-NOT:     sluice.attention
// CHECK:         sluice.softmax
func.func @along_the_queries(%q: !m, %k: !m, %v: !m, %other: !m, %keep: tensor<4x4xi1>) -> !m {
  %zeros = arith.constant dense<0.0> : !m
  %s = linalg.matmul ins(%q, %k : !m, !m) outs(%zeros : !m) -> !m
  %z = arith.addf %s, %other : !m
  %p = sluice.softmax %z {axis = 0} : !m
  %y = linalg.matmul ins(%p, %v : !m, !m) outs(%zeros : !m) -> !m
  return %y : !m
}

// CHECK-LABEL: func @times_a_tensor
// CHECK-NOT:     sluice.attention
// CHECK:         sluice.softmax
func.func @times_a_tensor(%q: !m, %k: !m, %v: !m, %other: !m, %keep: tensor<4x4xi1>) -> !m {
  %zeros = arith.constant dense<0.0> : !m
  %s = linalg.matmul ins(%q, %k : !m, !m) outs(%zeros : !m) -> !m
  %z = arith.mulf %s, %other : !m
  %p = sluice.softmax %z : !m
  %y = linalg.matmul ins(%p, %v : !m, !m) outs(%zeros : !m) -> !m
  return %y : !m
}

// CHECK-LABEL: func @finite_fill_and_bias
// CHECK-NOT:     sluice.attention
// CHECK:         sluice.softmax
func.func @finite_fill_and_bias(%q: !m, %k: !m, %v: !m, %other: !m, %keep: tensor<4x4xi1>) -> !m {
  %zeros = arith.constant dense<0.0> : !m
  %s = linalg.matmul ins(%q, %k : !m, !m) outs(%zeros : !m) -> !m
  %low = arith.constant dense<-9.0> : !m
  %h = arith.select %keep, %s, %low : tensor<4x4xi1>, !m
  %z = arith.addf %h, %other : !m
  %p = sluice.softmax %z : !m
  %y = linalg.matmul ins(%p, %v : !m, !m) outs(%zeros : !m) -> !m
  return %y : !m
}
