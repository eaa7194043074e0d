// The stand-in's device memory. Its addresses mean nothing to the host, so a runtime that reads one
// directly crashes.
#pragma once

#include <cstdint>
#include <map>
#include <memory>

namespace simulator {

/// A NaN in every float type, and -1 as an id.
constexpr int poisonByte = 0xff;

class Memory {
public:
  /// The contents start poisoned. 0 if that is more than the stand-in has.
  uint64_t allocate(size_t bytes);
  /// Host memory that kernels may reach at its own address.
  void *allocateMapped(size_t bytes);
  bool release(uint64_t address);

  /// Where the bytes lie on the host. Null unless they are all within one allocation.
  char *find(uint64_t address, size_t bytes) const;

private:
  struct Allocation {
    std::unique_ptr<char, void (*)(void *)> contents;
    size_t size;
  };
  static Allocation make(size_t bytes);

  std::map<uint64_t, Allocation> allocations;
  uint64_t next = uint64_t(1) << 50;
};

} // namespace simulator
