// RUN: sluice-opt %s --sluice-linalg-pipeline --mlir-print-ir-after=sluice-share-samples \
// RUN:   --mlir-disable-threading -o /dev/null 2>&1 | FileCheck %s
!x = tensor<?x16xf32>

// CHECK-LABEL: func @one_user
// CHECK:         sluice.layer_norm {{.*}} -> tensor<1x16xf32>
func.func @one_user(%user: tensor<16xf32>, %items: !x) -> !x {
  %users = linalg.broadcast ins(%user : tensor<16xf32>) outs(%items : !x) dimensions = [0]
  %y = sluice.layer_norm %users : (!x) -> !x
  return %y : !x
}

// CHECK-LABEL: func @across_samples
// CHECK:         sluice.softmax {{.*}} : tensor<?x16xf32>
func.func @across_samples(%user: tensor<16xf32>, %items: !x) -> !x {
  %users = linalg.broadcast ins(%user : tensor<16xf32>) outs(%items : !x) dimensions = [0]
  %y = sluice.softmax %users {axis = 0} : !x
  return %y : !x
}
