// RUN: sluice-opt %s --sluice-linalg-pipeline --sluice-cpu-prefetch-rows | FileCheck %s --check-prefix=FETCH
// RUN: sluice-opt %s --sluice-linalg-pipeline --sluice-cpu-schedule --sluice-cpu-stream-outputs | FileCheck %s --check-prefix=STREAM
// RUN: sluice-opt %s --sluice-linalg-pipeline --sluice-cpu-schedule --sluice-cpu-prefetch-rows | FileCheck %s --check-prefix=CACHE -DHINT=2
// RUN: sluice-opt %s --sluice-linalg-pipeline --sluice-cpu-schedule=tune=znver5 --sluice-cpu-prefetch-rows | FileCheck %s --check-prefix=CACHE -DHINT=3
// RUN: sluice-opt %s --sluice-linalg-pipeline --sluice-cpu-schedule=tune=znver3 | FileCheck %s --check-prefix=ZEN3
!Rows = tensor<?x256xf32>

// CACHE-LABEL: func @bag
// CACHE: memref.prefetch %arg0{{.+}} locality<[[HINT]]>
// ZEN3: prefetch_lines = 64,
func.func @bag(%table: !Rows, %ids: tensor<?x?xi64>) -> !Rows {
  %y = sluice.embedding_bag sum %table[%ids] : (!Rows, tensor<?x?xi64>) -> !Rows
  return %y : !Rows
}

// FETCH-LABEL: func @norm
// FETCH: sluice.lookahead
// FETCH: linalg.generic
// FETCH: sluice.seldom
// FETCH: linalg.generic
// FETCH: memref.prefetch %arg0
// STREAM-LABEL: func @norm
// STREAM: sluice.seldom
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

// Each span streams its whole lines, and the zeros fetch the part of the input that is skipped.
// FETCH-LABEL: func @spans
// STREAM-LABEL: func @spans
// STREAM: linalg.generic {{.+}}sluice.streaming = 0
// STREAM: linalg.generic {{.+}}sluice.streaming = 0
// STREAM: memref.prefetch %arg0
func.func @spans(%x: tensor<?x300x300xf32>) -> tensor<?x300x300xf32> {
  %y = sluice.tril %x : tensor<?x300x300xf32>
  return %y : tensor<?x300x300xf32>
}

// STREAM-LABEL: func @read_back
// STREAM: %[[SCRATCH:.+]] = memref.alloca() : memref<256xf32>
// STREAM: linalg.generic {{.+}} outs(%{{.+}}, %[[SCRATCH]] {{.+}}sluice.streaming = 64
func.func @read_back(%x: !Rows) -> (!Rows, !Rows) {
  %negated = arith.negf %x : !Rows
  %y = sluice.rms_norm %negated {eps = 1.0e-6} : (!Rows) -> !Rows
  return %negated, %y : !Rows, !Rows
}
