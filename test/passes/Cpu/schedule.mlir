// RUN: sluice-opt %s --sluice-cpu-schedule=vector-bits=512 | FileCheck %s

// CHECK: sluice.kernel {{.+}}<vector_bits = 512, strip_registers = 24,
// CHECK: sluice.kernel {{.+}}<vector_bits = 256, strip_registers = 2,
func.func @a_given_schedule_stays(%n: index) {
  sluice.kernel bytes %n {}
  sluice.kernel bytes %n schedule
      #sluice.cpu_schedule<vector_bits = 256, strip_registers = 2, prefetch_lines = 0, streaming_bytes = 0> {}
  return
}
