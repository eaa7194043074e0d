// Memory for the results of frameworks that offer no allocator.
#pragma once

#include "sluice/abi.h"

#include <nanobind/nanobind.h>

namespace sluice::python {

constexpr size_t lineBytes = 64;

/// It wraps for a tensor too large to address, which a call refuses before it writes.
size_t byteSize(const DLTensor &tensor);

/// A DLPack object like `tensor`, whose data it sets.
nanobind::object allocateBuffer(DLTensor &tensor, bool isInStreamOrder);

} // namespace sluice::python
