// RUN: sluice-opt %s --sluice-linalg-pipeline=plain --sluice-cpu-outline | FileCheck %s

// CHECK: func @chain.plan(%{{.+}}: !llvm.ptr, %{{.+}}: !llvm.ptr) -> i32
// CHECK-SAME: kernels = ["chain.kernel0", "chain.kernel1", "chain.kernel2", "chain.kernel3"]
// Three temporaries of 64 bytes, of which two are alive at a time.
// CHECK: arith.constant 128 : i64
// CHECK-NOT: memref.alloc
// CHECK: func @chain.kernel0(%{{.+}}: !llvm.ptr, %{{.+}}: !llvm.ptr, %[[FIRST:.+]]: index, %[[END:.+]]: index, %{{.+}}: !llvm.ptr)
// CHECK: scf.for %{{.+}} = %[[FIRST]] to %[[END]]
func.func @chain(%x: tensor<4x4xf32>) -> tensor<4x4xf32> {
  %0 = math.exp %x : tensor<4x4xf32>
  %1 = math.exp %0 : tensor<4x4xf32>
  %2 = math.exp %1 : tensor<4x4xf32>
  %3 = math.exp %2 : tensor<4x4xf32>
  return %3 : tensor<4x4xf32>
}
