#pragma once

#include "sluice/abi.h"

namespace sluice::runtime {

/// The built-in `SluiceParallelFor`. The caller works too, and never waits for a worker to wake.
/// While the pool serves another caller, or if no thread can be started, it runs every task itself.
void poolParallelFor(void *unused, int32_t count, SluiceTask task, void *closure);

} // namespace sluice::runtime
