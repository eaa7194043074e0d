// Runs one kernel's rows on one thread or many.
#pragma once

#include "Program.h"

namespace sluice::runtime {

/// How many of `threads` a kernel of this size is worth. Each needs its own scratch.
int32_t taskCount(const KernelSizes &sizes, int32_t threads);

/// Returns what a single thread would: 0, or the first check to fail in row order.
int32_t launch(const SluiceContext &context, KernelFunction kernel, const KernelSizes &sizes,
               int32_t threads, const int64_t *frame, char *scratch, int64_t *checkValues);

} // namespace sluice::runtime
