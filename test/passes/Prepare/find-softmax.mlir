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
