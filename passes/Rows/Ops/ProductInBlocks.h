#pragma once

#include "Rows/KernelBuilder.h"

namespace sluice {

/// A product on a GPU. A block sums one tile of the result, from chunks of both sides that it
/// copies to shared memory.
void emitProductInBlocks(KernelBuilder &kernels, ProductOp op);

} // namespace sluice
