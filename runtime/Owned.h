// Memory from the C library, since a compiled library has no `operator new`.
#pragma once

#include <cstdlib>
#include <memory>

namespace sluice::runtime {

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

} // namespace sluice::runtime
