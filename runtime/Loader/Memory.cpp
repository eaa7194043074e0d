#include "Loader/Memory.h"
#include "HugePages.h"
#include "Program.h"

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
  return {static_cast<char *>(runtime::allocateOnHugePages(bytes)), std::free};
}

} // namespace sluice
