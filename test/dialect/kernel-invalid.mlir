// RUN: sluice-opt %s --split-input-file --verify-diagnostics

func.func @values_for_places(%c: i1) {
  // expected-error @+1 {{has 0 values for 1 places}}
  sluice.require %c, "x is {}"
  return
}

// -----

func.func @loop_too_deep(%x: tensor<4x2xf32>) {
  // expected-error @+1 {{loops over 3 axes, but has a result of rank 2}}
  %y = sluice.group loop_rank 3 -> tensor<4x2xf32> { sluice.yield %x : tensor<4x2xf32> }
  return
}

// -----

func.func @wrong_yield(%x: tensor<4x2xf32>) {
  // expected-error @+1 {{expects its body to yield 'tensor<3x2xf32>'}}
  %y = sluice.group loop_rank 1 -> tensor<3x2xf32> { sluice.yield %x : tensor<4x2xf32> }
  return
}

// -----

func.func @vector_bits(%n: index) {
  // expected-error @+1 {{expects vector_bits to be 128, 256 or 512, but got 7}}
  sluice.kernel bytes %n schedule #sluice.cpu_schedule<vector_bits = 7, strip_registers = 1, prefetch_lines = 0, streaming_bytes = 0> {}
  return
}

// -----

func.func @gather_cache(%n: index) {
  // expected-error @+1 {{expects gather_cache to be 1 or 2, but got 3}}
  sluice.kernel bytes %n schedule #sluice.cpu_schedule<vector_bits = 256, strip_registers = 1, prefetch_lines = 0, streaming_bytes = 0, gather_cache = 3> {}
  return
}
