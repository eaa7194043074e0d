#pragma once

#include "sluice/abi.h"

#include <memory>
#include <optional>
#include <span>

namespace sluice {

/// Nothing if the shape is negative somewhere, or too large to address.
std::optional<size_t> checkedByteSize(DLDataType dtype, std::span<const int64_t> shape);

/// As `allocateOnHugePages`.
std::shared_ptr<char> allocateTensorMemory(size_t bytes);

} // namespace sluice
