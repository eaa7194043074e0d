// RUN: sluice-opt %s | sluice-opt | FileCheck %s
// RUN: sluice-opt %s --mlir-print-op-generic | sluice-opt | FileCheck %s
// RUN: sluice-opt %s --emit-bytecode | sluice-opt | FileCheck %s
!M = tensor<?x4xf32>
!Ids = tensor<?xi32>

// CHECK-LABEL: func @every_op
// CHECK-SAME: (%[[X:.+]]: tensor<?x4xf32>, %[[I:.+]]: tensor<?xi32>, %[[W:.+]]: tensor<?xf32>, %[[N:.+]]: index, %[[V:.+]]: f32)
func.func @every_op(%x: !M, %i: !Ids, %w: tensor<?xf32>, %n: index, %v: f32) {
  // CHECK: sluice.embedding %[[X]][%[[I]]] {padding_idx = -1 : i64, zero_padding_output}
  %0 = sluice.embedding %x[%i] {padding_idx = -1, zero_padding_output} : (!M, !Ids) -> !M
  // CHECK: sluice.embedding_bag sum %[[X]][%[[I]]] offsets %[[I]] weights %[[W]] {include_last_offset}
  %1 = sluice.embedding_bag sum %x[%i] offsets %i weights %w {include_last_offset}
      : (!M, !Ids, !Ids, tensor<?xf32>) -> !M
  // CHECK: sluice.pad constant %[[X]] low [%[[N]], -1] high [0, 1] fill %[[V]] : f32
  %2 = sluice.pad constant %x low [%n, -1] high [0, 1] fill %v : f32 : !M -> !M
  // CHECK: sluice.zero_pad1d %[[X]] padding [1, 2] {channels_last}
  %3 = sluice.zero_pad1d %x padding [1, 2] {channels_last} : !M -> !M
  // CHECK: sluice.block_diag %[[X]], %[[W]]
  %4 = sluice.block_diag %x, %w : (!M, tensor<?xf32>) -> tensor<?x?xf32>
  // CHECK: sluice.tril %[[X]] diagonal -9223372036854775808 :
  %5 = sluice.tril %x diagonal -9223372036854775808 : !M
  // CHECK: sluice.triu %[[X]] diagonal %[[N]] :
  %6 = sluice.triu %x diagonal %n : !M
  // CHECK: sluice.layer_norm %[[X]] bias %[[W]] {statistics, variance}
  %7:3 = sluice.layer_norm %x bias %w {statistics, variance}
      : (!M, tensor<?xf32>) -> (!M, tensor<?xf32>, tensor<?xf32>)
  // CHECK: sluice.rms_norm %[[X]] scale %[[W]] {axis = 0 : i64, eps = 5.000000e-01 : f64}
  %8 = sluice.rms_norm %x scale %w {axis = 0, eps = 0.5} : (!M, tensor<?xf32>) -> !M
  return
}
