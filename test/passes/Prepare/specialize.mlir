// RUN: sluice-opt %s --sluice-check-graph --sluice-specialize='shapes=arg0=?x8' | FileCheck %s
// RUN: not sluice-opt %s --sluice-check-graph --sluice-specialize='shapes=arg0=8' 2>&1 | FileCheck %s --check-prefix=RANK
// RANK: the shape arg0=8 does not fit 'tensor<?x?xf32>'

// CHECK: func @f(%[[X:.+]]: tensor<?x8xf32>)
// CHECK-SAME: sluice.types = (tensor<?x8xf32>)
// CHECK-NEXT: tensor.cast %[[X]] : tensor<?x8xf32> to tensor<?x?xf32>
func.func @f(%x: tensor<?x?xf32>) -> tensor<?x?xf32> {
  return %x : tensor<?x?xf32>
}
