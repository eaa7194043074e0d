#include "Loader/Memory.h"
#include "Program.h"

#include <algorithm>
#include <cstdlib>
#include <sys/mman.h>

namespace sluice {

std::optional<size_t> checkedByteSize(DLDataType dtype, std::span<const int64_t> shape) {
  int64_t bytes = dtype.bits / 8;
  for (int64_t extent : shape) {
    if (extent < 0)
      return std::nullopt;
    if (__builtin_mul_overflow(bytes, extent, &bytes))
      bytes = runtime::sizeLimit;
  }
  return bytes < runtime::sizeLimit ? std::optional(bytes) : std::nullopt;
}

std::shared_ptr<char> allocateTensorMemory(size_t bytes) {
  constexpr size_t hugePage = 2 << 20, cacheLine = 64;
  size_t alignment = bytes >= hugePage ? hugePage : cacheLine;
  size_t size = (std::max<size_t>(bytes, 1) + alignment - 1) / alignment * alignment;
  auto *memory = static_cast<char *>(std::aligned_alloc(alignment, size));
  if (memory && alignment == hugePage)
    madvise(memory, size, MADV_HUGEPAGE);
  return {memory, std::free};
}

} // namespace sluice
