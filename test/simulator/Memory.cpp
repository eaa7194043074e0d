#include "Memory.h"

#include <cstdlib>
#include <cstring>

namespace simulator {

/// As the real driver aligns.
constexpr size_t alignment = 256;
constexpr size_t largestAllocation = size_t(4) << 30;

static size_t roundUp(size_t bytes) { return (bytes + alignment - 1) / alignment * alignment; }

Memory::Allocation Memory::make(size_t bytes) {
  auto *contents = static_cast<char *>(std::aligned_alloc(alignment, roundUp(bytes)));
  std::memset(contents, poisonByte, bytes);
  return {{contents, std::free}, bytes};
}

uint64_t Memory::allocate(size_t bytes) {
  if (bytes > largestAllocation)
    return 0;
  uint64_t address = next;
  // Far enough apart that no stray access lands in a neighbour.
  next += roundUp(bytes) + (size_t(1) << 24);
  allocations.emplace(address, make(bytes));
  return address;
}

void *Memory::allocateMapped(size_t bytes) {
  Allocation allocation = make(bytes);
  char *contents = allocation.contents.get();
  allocations.emplace(reinterpret_cast<uint64_t>(contents), std::move(allocation));
  return contents;
}

bool Memory::release(uint64_t address) { return allocations.erase(address) == 1; }

char *Memory::find(uint64_t address, size_t bytes) const {
  auto after = allocations.upper_bound(address);
  if (after == allocations.begin())
    return nullptr;
  const auto &[start, allocation] = *std::prev(after);
  return address - start + bytes <= allocation.size ? allocation.contents.get() + (address - start)
                                                    : nullptr;
}

} // namespace simulator
