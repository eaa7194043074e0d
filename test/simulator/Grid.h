// Runs a launch on the host: block after block, with a fiber for each thread.
#pragma once

#include "Memory.h"
#include "Traffic.h"

namespace simulator {

struct Launch {
  const Kernel &kernel;
  unsigned blocks, blockThreads, sharedBytes;
  void **parameters;
  /// Blocks, warps and lanes run last to first. Each warp runs as far as it can before the next
  /// starts, so a missing barrier shows in one of the two orders.
  bool isReversed;
};

/// Returns the first fault, or nothing.
std::string run(const Launch &launch, const Memory &memory, Counters &counters);

} // namespace simulator
