#pragma once

#include "Ops.h"

namespace sluice {

/// For a scheduled kernel with tallies, whose team is a warp. Its threads take the steps of each
/// tally side by side, and all run the code between them. If the kernel is in blocks, it consists
/// of loops marked `sluice.apart`: a step with tallies gets a warp, and any other a thread.
void distributeTallies(KernelOp kernel);

} // namespace sluice
