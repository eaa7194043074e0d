// RUN: sluice-opt %s --sluice-linalg-pipeline --sluice-cpu-schedule --sluice-cpu-vectorize | FileCheck %s

// Twelve whole registers and one half, carried by one walk over the bag.
// CHECK-LABEL: func @odd_bag
// CHECK: scf.for {{.+}} -> ({{(vector<8xf32>, ){12}vector<4xf32>}})
// CHECK: memref.prefetch
// CHECK-NOT: scf.for
// CHECK: return
func.func @odd_bag(%t: tensor<?x100xf32>, %i: tensor<?x?xi64>) -> tensor<?x100xf32> {
  %y = sluice.embedding_bag sum %t[%i] : (tensor<?x100xf32>, tensor<?x?xi64>) -> tensor<?x100xf32>
  return %y : tensor<?x100xf32>
}

// CHECK-LABEL: func @wide_bag_in_strips
// CHECK: scf.for %{{.+}} = %c0{{.*}} to %c960{{.*}} step %c96
// CHECK: scf.for {{.+}} -> ({{(vector<8xf32>, ){11}vector<8xf32>}})
func.func @wide_bag_in_strips(%t: tensor<?x960xf32>, %i: tensor<?x?xi64>) -> tensor<?x960xf32> {
  %y = sluice.embedding_bag sum %t[%i] : (tensor<?x960xf32>, tensor<?x?xi64>) -> tensor<?x960xf32>
  return %y : tensor<?x960xf32>
}

// The tree is spelt out: chunks, steps within a chunk, then halves.
// CHECK-LABEL: func @long_reduction
// CHECK: scf.for {{.+}} step %c4096
// CHECK: scf.for {{.+}} step %c64
// CHECK: vector.shuffle {{.+}} [4, 5, 6, 7]
// CHECK: vector.shuffle {{.+}} [2, 3]
// CHECK: vector.shuffle {{.+}} [1]
// CHECK-NOT: linalg.generic
// CHECK: return
func.func @long_reduction(%x: tensor<?x10000xf32>) -> tensor<?x10000xf32> {
  %y = sluice.rms_norm %x {eps = 0.5} : (tensor<?x10000xf32>) -> tensor<?x10000xf32>
  return %y : tensor<?x10000xf32>
}

// The last load ends at the last element that is read.
// CHECK-LABEL: func @near_elements_are_picked_from_vectors
// CHECK: vector.shuffle {{.+}} [8, 10, 12, 14, 4, 5, 6, 7]
// CHECK: vector.shuffle {{.+}} [0, 1, 2, 3, 9, 11, 13, 15]
// CHECK-NOT: linalg.generic
func.func @near_elements_are_picked_from_vectors(%x: tensor<64xf32>) -> tensor<32xf32> {
  %y = tensor.extract_slice %x[0] [32] [2] : tensor<64xf32> to tensor<32xf32>
  return %y : tensor<32xf32>
}
