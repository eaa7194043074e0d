// Reads a `.safetensors` file in a compiled library, which may use nothing but libc.
#pragma once

#include "Errors.h"
#include "Program.h"

#include <span>
#include <string_view>

namespace sluice::runtime {

struct StoredWeight {
  DLTensor tensor;
  int64_t shape[SLUICE_MAX_RANK];
  std::string_view bytes;
};

/// Describes each wanted tensor in `found`, which must be zeroed. It checks that they lie in the
/// file, but not that they have the wanted types and shapes. Other tensors are passed over.
SluiceStatus findWeights(const Errors &errors, const char *path, std::string_view file,
                         std::span<const SluiceArgument> wanted, std::span<const StoredKey> keys,
                         StoredWeight *found);

} // namespace sluice::runtime
