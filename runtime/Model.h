#pragma once

#include "Owned.h"
#include "Program.h"

namespace sluice::runtime {

/// The type in a model's `argument`.
constexpr DLDataType modelType = {kDLOpaqueHandle, 64, 1};

struct Model {
  SluiceModel handle;
  const SluiceEntry *entry;
  /// The weights and what is prepared from them, checked, as each call's frame holds them.
  int64_t *words;
  size_t numWords;
  char *prepared;
  /// Null unless it was opened from a file.
  void *mapping;
  size_t mappingBytes;
};

} // namespace sluice::runtime
