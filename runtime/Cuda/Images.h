// Loads a library's kernels into the driver, once for all contexts.
#pragma once

#include "Cuda/Driver.h"
#include "Cuda/Program.h"
#include "Errors.h"

namespace sluice::runtime::cuda {

/// Finds the module's kernels, in its order, for the current context's card.
SluiceStatus findKernels(const Errors &errors, const Module &module, int capability,
                         const Kernel *&kernels);

/// For code that is about to be freed. No call may be running.
void unload(const Module &module);

} // namespace sluice::runtime::cuda
