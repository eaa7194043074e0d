// RUN: sluice-opt %s --sluice-linalg-pipeline --sluice-gpu-schedule=vectors=4 --sluice-gpu-distribute --canonicalize \
// RUN:   | FileCheck %s --implicit-check-not=linalg.generic --implicit-check-not=gpu.barrier

// The sum stays in registers, and eight lanes merge it in three shuffles. Only a row of extreme
// magnitude is measured again.
// CHECK-LABEL: @row_in_registers
// CHECK-NOT: memref<32xf32>
// CHECK-COUNT-2: vector.load {{.+}} {alignment = 16 : i64} : {{.+}}, vector<4xf32>
// CHECK-NOT: vector.load
// CHECK-COUNT-3: nvvm.shfl.sync bfly
// CHECK-NOT: {{nvvm.shfl|vector.load}}
// CHECK: scf.if
// CHECK-NOT: vector.load
// CHECK: vector.store {{.+}} {alignment = 16 : i64}
func.func @row_in_registers(%x: tensor<?x32xf32>, %z: tensor<?x32xf32>) -> tensor<?x32xf32> {
  %sum = arith.addf %x, %z : tensor<?x32xf32>
  %y = sluice.rms_norm %sum {eps = 1.0e-6} : (tensor<?x32xf32>) -> tensor<?x32xf32>
  return %y : tensor<?x32xf32>
}

// CHECK-LABEL: @shuffles_then_shared_memory
// CHECK-COUNT-5: nvvm.shfl.sync bfly
// CHECK: memref.alloca() : memref<4xf32, #gpu.address_space<workgroup>>
// CHECK-COUNT-2: gpu.barrier
// CHECK-COUNT-2: nvvm.shfl.sync bfly
// CHECK: scf.if
// CHECK-COUNT-2: gpu.barrier
func.func @shuffles_then_shared_memory(%x: tensor<?x2048xf32>) -> tensor<?x2048xf32> {
  %y = sluice.rms_norm %x {eps = 1.0e-6} : (tensor<?x2048xf32>) -> tensor<?x2048xf32>
  return %y : tensor<?x2048xf32>
}

// Other threads wrote the spans, so there is one barrier after them, and none between them.
// CHECK-LABEL: @spans_in_scratch
// CHECK: %[[ROW:.+]] = memref.alloca() : memref<64xf32>
// CHECK: nvvm.bar.warp.sync
// CHECK-NOT: {{nvvm.bar.warp.sync|store}}
// CHECK: vector.load %[[ROW]]
func.func @spans_in_scratch(%x: tensor<60xf32>) -> tensor<64xf32> {
  %wide = sluice.pad reflect %x low [2] high [2] : tensor<60xf32> -> tensor<64xf32>
  %y = sluice.rms_norm %wide {eps = 1.0e-6} : (tensor<64xf32>) -> tensor<64xf32>
  return %y : tensor<64xf32>
}
