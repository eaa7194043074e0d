// RUN: sluice-opt %s --sluice-linalg-pipeline=padding=mask --mlir-print-ir-after=sluice-drop-padding \
// RUN:   --mlir-disable-threading -o /dev/null 2>&1 | FileCheck %s
!x = tensor<2x5x8xf32>

// The norm before the product stays padded, and fuses into the gather of the real tokens.
// CHECK-LABEL: func @per_token
// CHECK:         %[[ROOM:.+]] = sluice.token_room
// CHECK:         sluice.layer_norm {{.*}} -> tensor<2x5x8xf32>
// CHECK:         sluice.take_rows {{.*}}, %[[ROOM]] {{.*}} -> tensor<?x1x8xf32>
// CHECK:         sluice.softmax {{.*}} : tensor<?x1x8xf32>
// CHECK:         sluice.take_rows {{.*}} -> tensor<2x5x8xf32>
func.func @per_token(%x: !x, %mask: tensor<2x5xi1> {sluice.name = "mask"}, %w: tensor<8x8xf32>) -> !x {
  %zeros = arith.constant dense<0.0> : !x
  %n = sluice.layer_norm %x : (!x) -> !x
  %h = linalg.contract indexing_maps = [affine_map<(b, l, n, k) -> (b, l, k)>,
      affine_map<(b, l, n, k) -> (k, n)>, affine_map<(b, l, n, k) -> (b, l, n)>]
      ins(%n, %w : !x, tensor<8x8xf32>) outs(%zeros : !x) -> !x
  %y = sluice.softmax %h : !x
  return %y : !x
}
