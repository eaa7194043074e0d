// RUN: sluice-opt %s --sluice-linalg-pipeline --mlir-print-ir-after=sluice-split-weights \
// RUN:   -o /dev/null 2>&1 | FileCheck %s
!x = tensor<?x20xf32>
!w = tensor<20x20xf32>

// CHECK-LABEL: func @layer(
// CHECK-SAME:    %[[PANELS:[a-z0-9]+]]: tensor<2x20x16xf32>)
// CHECK-NOT:     math.exp
// CHECK:         sluice.product %{{.+}}, %[[PANELS]] {packed_columns = 20
// CHECK-LABEL: func @layer.open(
// CHECK:         math.exp
// CHECK:         sluice.pack_panels
func.func @layer(%x: !x, %w: !w {sluice.weight}) -> !x {
  %positive = math.exp %w : !w
  %y = linalg.matmul ins(%x, %positive : !x, !w) outs(%x : !x) -> !x
  return %y : !x
}

// A packed table would grow.
// CHECK-LABEL: func @packed(
// CHECK:         sluice.dequantize
// CHECK-NOT:     packed.open
func.func @packed(%table: tensor<9x28xui8> {sluice.weight}) -> tensor<9x20xf32> {
  %y = sluice.dequantize %table bits 8 : tensor<9x28xui8> -> tensor<9x20xf32>
  return %y : tensor<9x20xf32>
}
