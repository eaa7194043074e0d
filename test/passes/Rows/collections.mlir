// RUN: sluice-opt %s --sluice-linalg-pipeline | FileCheck %s --implicit-check-not='memref.alloc(' --implicit-check-not=sluice.kernel
// RUN: sluice-opt %s --sluice-linalg-pipeline=skip-bad-ids | FileCheck %s --check-prefix=SKIP --implicit-check-not='has {} rows'
// RUN: sluice-opt %s --sluice-cpu-pipeline | FileCheck %s --check-prefix=VECTORS

!ids = tensor<?x3xi64>
!rows = tensor<?x16xf32>

// Two like bags share a loop. The packed one has its own code, and the norm joins them.
// CHECK: sluice.kernel
// CHECK: scf.for
// CHECK: sluice.pick_buffer
// CHECK: sluice.require {{.+}} choice {{.+}}wordings = ["i[{}, {}] is {}, but 'a' has {} rows", "j[{}, {}] is {}, but 'b' has {} rows"]
// CHECK-NOT: sluice.pick_buffer
// CHECK: sluice.load_nibble
// CHECK: iterator_types = ["reduction"]
// SKIP-COUNT-2: sluice.count_bad_ids
// VECTORS: llvm.bitcast {{.+}} : vector<4xi8> to vector<1xi32>
// VECTORS: llvm.lshr {{.+}} : vector<8xi32>
func.func @bags(%a: !rows {sluice.name = "a"}, %b: !rows {sluice.name = "b"}, %c: tensor<?x12xui8>,
                %i: !ids {sluice.name = "i"}, %j: !ids {sluice.name = "j"}) -> tensor<?x48xf32> {
  %unpacked = sluice.dequantize %c bits 4 : tensor<?x12xui8> -> !rows
  %0 = sluice.embedding_bag sum %a[%i] : (!rows, !ids) -> !rows
  %1 = sluice.embedding_bag sum %unpacked[%i] : (!rows, !ids) -> !rows
  %2 = sluice.embedding_bag sum %b[%j] : (!rows, !ids) -> !rows
  %all = tensor.concat dim(1) %0, %1, %2 : (!rows, !rows, !rows) -> tensor<?x48xf32>
  %y = sluice.layer_norm %all : (tensor<?x48xf32>) -> tensor<?x48xf32>
  return %y : tensor<?x48xf32>
}
