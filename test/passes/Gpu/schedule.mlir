// RUN: sluice-opt %s --sluice-linalg-pipeline --sluice-gpu-schedule | FileCheck %s
// RUN: not sluice-opt %s --sluice-linalg-pipeline --sluice-gpu-schedule=vectors=3 2>&1 | FileCheck %s --check-prefix=BAD
// BAD: expects vectors to be 1, 2, 4, 8 or 16, but got 3

// CHECK-LABEL: @part_of_a_warp
// CHECK: threads %c8{{[_0-9]*}}, %c128{{[_0-9]*}} schedule #sluice.gpu_schedule<lanes = 4,
func.func @part_of_a_warp(%x: tensor<?x64xf32>) -> tensor<?x64xf32> {
  %y = sluice.layer_norm %x : (tensor<?x64xf32>) -> tensor<?x64xf32>
  return %y : tensor<?x64xf32>
}

// CHECK-LABEL: @a_block
// CHECK: threads %c256{{[_0-9]*}}, %c256{{[_0-9]*}} schedule #sluice.gpu_schedule<lanes = 8,
func.func @a_block(%x: tensor<?x4096xbf16>) -> tensor<?x4096xbf16> {
  %y = sluice.layer_norm %x : (tensor<?x4096xbf16>) -> tensor<?x4096xbf16>
  return %y : tensor<?x4096xbf16>
}

// A reduction keeps its row within one block, and independent columns do not.
// CHECK-LABEL: @long_rows
// CHECK: threads %c512{{[_0-9]*}}, %c512
// CHECK: threads %c65536{{[_0-9]*}}, %c128
func.func @long_rows(%x: tensor<1048576xf32>) -> (tensor<1048576xf32>, tensor<1048576xf32>) {
  %y = sluice.layer_norm %x : (tensor<1048576xf32>) -> tensor<1048576xf32>
  %z = arith.negf %x : tensor<1048576xf32>
  return %y, %z : tensor<1048576xf32>, tensor<1048576xf32>
}

// CHECK-LABEL: @sized_at_launch
// CHECK: math.ctlz
// CHECK: sluice.kernel {{.+}} max_threads = 512
func.func @sized_at_launch(%x: tensor<?x?xf32>) -> tensor<?x?xf32> {
  %y = sluice.layer_norm %x : (tensor<?x?xf32>) -> tensor<?x?xf32>
  return %y : tensor<?x?xf32>
}

// Rows of 200 bytes are aligned to 8.
// CHECK-LABEL: @narrower_vectors
// CHECK: gpu_schedule<lanes = 4, vectors = 1,
func.func @narrower_vectors(%table: tensor<?x100xbf16>, %ids: tensor<?x?xi64>) -> tensor<?x100xbf16> {
  %y = sluice.embedding_bag sum %table[%ids] : (tensor<?x100xbf16>, tensor<?x?xi64>) -> tensor<?x100xbf16>
  return %y : tensor<?x100xbf16>
}
