// RUN: sluice-opt %s --sluice-normalize | FileCheck %s

// CHECK-LABEL: func @signless(%arg0: tensor<4xi8>) -> tensor<4xi8>
// CHECK: linalg.generic
// CHECK: arith.addi %{{.+}} : i8
func.func @signless(%x: tensor<4xui8>) -> tensor<4xi8> {
  %bits = tensor.bitcast %x : tensor<4xui8> to tensor<4xi8>
  %y = arith.addi %bits, %bits : tensor<4xi8>
  return %y : tensor<4xi8>
}

// CHECK-LABEL: func @upstream_pad
// CHECK-NEXT: sluice.pad constant %arg0 low [1] high [2] fill %arg1
func.func @upstream_pad(%x: tensor<4xf32>, %v: f32) -> tensor<7xf32> {
  %y = tensor.pad %x low[1] high[2] { ^bb0(%i: index): tensor.yield %v : f32 }
      : tensor<4xf32> to tensor<7xf32>
  return %y : tensor<7xf32>
}
