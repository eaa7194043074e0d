#pragma once

#include <cstdlib>
#include <sys/mman.h>

namespace sluice::runtime {

/// Allocates memory to be released with `free`. It starts on a cache line, and is on huge pages if
/// it is large and the system grants them. Null if there is too little memory.
inline void *allocateOnHugePages(size_t bytes) {
  constexpr size_t hugePage = 2 << 20, cacheLine = 64;
  size_t alignment = bytes >= hugePage ? hugePage : cacheLine;
  size_t size = bytes ? (bytes + alignment - 1) / alignment * alignment : alignment;
  void *memory = aligned_alloc(alignment, size);
  if (memory && alignment == hugePage)
    madvise(memory, size, MADV_HUGEPAGE);
  return memory;
}

} // namespace sluice::runtime
