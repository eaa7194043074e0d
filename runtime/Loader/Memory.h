#pragma once

#include "sluice/abi.h"

#include <memory>
#include <optional>
#include <span>

namespace sluice {

/// Nothing if the shape is negative somewhere, or too large to address.
std::optional<size_t> checkedByteSize(DLDataType dtype, std::span<const int64_t> shape);

/// It starts on a cache line, and is on huge pages if it is large and the system grants them. Null
/// if there is too little memory.
std::shared_ptr<char> allocateTensorMemory(size_t bytes);

} // namespace sluice
