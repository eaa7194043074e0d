// RUN: sluice-opt %s --sluice-gpu-schedule --sluice-gpu-distribute | FileCheck %s
// RUN: sluice-opt %s --sluice-expand-slots | FileCheck %s --check-prefix=ALONE

// A warp takes 128 steps in a round, and loads for them all before the first takes its slot.
// CHECK-LABEL: @slots
// CHECK:         sluice.kernel {{.+}} threads %c32
// CHECK:         scf.for {{.+}} step %c128
// CHECK-COUNT-4:   memref.load %arg0
// CHECK:           memref.load %arg1
// CHECK:           nvvm.match.sync any
// CHECK:           nvvm.bar.warp.sync
// CHECK:           scf.if
// CHECK:             memref.store {{.+}}, %arg1
// CHECK:           nvvm.bar.warp.sync

// ALONE-LABEL: @slots
// ALONE:         memref.load %arg1
// ALONE:         arith.addi
// ALONE:         memref.store {{.+}}, %arg1
func.func @slots(%digits: memref<?xindex>, %counters: memref<?xi64>, %n: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  sluice.kernel bytes %n {
    scf.for %i = %c0 to %n step %c1 {
      %digit = memref.load %digits[%i] : memref<?xindex>
      %slot = sluice.take_slot %counters[%digit] : memref<?xi64>
    } {sluice.tally}
  } {serial}
  return
}

// CHECK-LABEL: @running_total
// CHECK:         %[[TOTAL:.+]] = scf.for {{.+}} step %c128
// CHECK-COUNT-4:   memref.load %arg0
// CHECK:           nvvm.shfl.sync idx
// CHECK:           memref.store {{.+}}, %arg0
// CHECK:           scf.yield
// CHECK:         nvvm.bar.warp.sync
// CHECK:         scf.if
// CHECK-NEXT:      memref.store %[[TOTAL]], %arg1
func.func @running_total(%counts: memref<?xindex>, %sum: memref<index>, %n: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  sluice.kernel bytes %n {
    %total = scf.for %i = %c0 to %n step %c1 iter_args(%before = %c0) -> index {
      %count = memref.load %counts[%i] : memref<?xindex>
      memref.store %before, %counts[%i] : memref<?xindex>
      %next = arith.addi %before, %count : index
      scf.yield %next : index
    } {sluice.tally}
    memref.store %total, %sum[] : memref<index>
  } {serial}
  return
}
