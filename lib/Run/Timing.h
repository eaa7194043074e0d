#pragma once

#include "Run/Invocation.h"

namespace sluice {

struct Timing {
  size_t samples;
  double medianSeconds;
  double p99Seconds;
  size_t bytesMoved;
  /// The median of a copy that reads and writes as many bytes, on as many threads or on the GPU.
  double copySeconds;
};

/// Times the call and the copy, each on warm buffers for half of `seconds`.
Timing measure(Invocation &invocation, int threads, double seconds);

/// The median seconds of each kernel of an entry of the JIT, on the CPU.
std::vector<double> measureKernels(Invocation &invocation, double seconds);

/// The thread count that 0 stands for in a library that was compiled with none.
int machineThreads();

} // namespace sluice
