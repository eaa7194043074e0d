// RUN: sluice-opt %s --sluice-linalg-pipeline --sluice-cpu-prefetch-rows | FileCheck %s --check-prefix=FETCH
// RUN: sluice-opt %s --sluice-linalg-pipeline --sluice-cpu-schedule --sluice-cpu-stream-outputs | FileCheck %s --check-prefix=STREAM
!Rows = tensor<?x256xf32>

// FETCH-LABEL: func @norm
// FETCH: sluice.lookahead
// FETCH-COUNT-2: linalg.generic
// FETCH: memref.prefetch %arg0
// FETCH: linalg.generic
// STREAM-LABEL: func @norm
// STREAM: scf.if
// STREAM-NEXT: linalg.generic {{.+}}sluice.streaming
func.func @norm(%x: !Rows) -> !Rows {
  %y = sluice.layer_norm %x : (!Rows) -> !Rows
  return %y : !Rows
}

// One sweep keeps the hardware's prefetcher busy, and these rows are not whole lines.
// FETCH-LABEL: func @odd_rows
// FETCH-NOT: memref.prefetch
// STREAM-LABEL: func @odd_rows
// STREAM-NOT: sluice.streaming
func.func @odd_rows(%x: tensor<?x250xf32>) -> tensor<?x250xf32> {
  %y = arith.negf %x : tensor<?x250xf32>
  return %y : tensor<?x250xf32>
}
