#pragma once

#include "Program.h"

#include <cstdlib>
#include <memory>

namespace sluice::runtime {

/// The type in a model's `argument`.
constexpr DLDataType modelType = {kDLOpaqueHandle, 64, 1};

struct Free {
  void operator()(void *memory) const { free(memory); }
};
template <typename Element>
using Owned = std::unique_ptr<Element[], Free>;

/// Zeroed. Null if there is too little memory.
template <typename Element>
Owned<Element> allocateArray(size_t count) {
  return Owned<Element>(static_cast<Element *>(calloc(count, sizeof(Element))));
}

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
