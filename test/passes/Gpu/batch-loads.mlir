// RUN: sluice-opt %s --sluice-gpu-batch-loads | FileCheck %s

// CHECK-LABEL: @ids_then_checks_then_rows
// CHECK: scf.for {{.+}} step %c2{{.*}} iter_args(%[[TOTAL:.+]] = %
// CHECK-COUNT-2: memref.load %arg0
// CHECK: } else {
// CHECK-COUNT-2: sluice.require
// CHECK: scf.if
// CHECK-NEXT: memref.load %arg1
// CHECK: scf.if
// CHECK-NEXT: memref.load %arg1
// CHECK: %[[SUM:.+]] = arith.addf %[[TOTAL]]
// CHECK: %[[KEPT:.+]] = arith.select %{{.+}}, %[[SUM]], %[[TOTAL]]
// CHECK: arith.addf %[[KEPT]]
// CHECK: scf.yield
// An odd step is left.
// CHECK: scf.if
// CHECK-NEXT: memref.load %arg0
func.func @ids_then_checks_then_rows(%ids: memref<?xindex>, %table: memref<?xf32>, %n: index, %start: f32) -> f32 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %sum = scf.for %i = %c0 to %n step %c1 iter_args(%total = %start) -> f32 {
    %id = memref.load %ids[%i] : memref<?xindex>
    %valid = arith.cmpi ult, %id, %n : index
    sluice.require %valid, "bad"
    %counts = arith.cmpi ne, %id, %c0 : index
    %next = scf.if %counts -> f32 {
      %x = memref.load %table[%id] : memref<?xf32>
      %added = arith.addf %total, %x : f32
      scf.yield %added : f32
    } else {
      scf.yield %total : f32
    }
    scf.yield %next : f32
  } {sluice.batch = 2}
  return %sum : f32
}

// A load must not pass a check that waits for the sum.
// CHECK-LABEL: @check_of_the_carried_value
// CHECK: scf.for {{.+}} step %c1
// CHECK-NEXT: sluice.require
// CHECK-NEXT: memref.load
// CHECK-NEXT: scf.yield
func.func @check_of_the_carried_value(%flags: memref<?xi1>, %n: index, %start: i1) -> i1 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %last = scf.for %i = %c0 to %n step %c1 iter_args(%more = %start) -> i1 {
    sluice.require %more, "past the end"
    %next = memref.load %flags[%i] : memref<?xi1>
    scf.yield %next : i1
  } {sluice.batch = 4}
  return %last : i1
}
