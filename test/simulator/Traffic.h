// Counts device memory traffic as a GPU would serve it: in 32-byte sectors, for each instruction of
// each warp.
#pragma once

#include "Module.h"

#include <unordered_set>

namespace simulator {

/// `test/e2e/device.py` mirrors this.
struct Counters {
  struct Direction {
    int64_t accesses, bytes, sectors;
  };
  Direction loads, stores;
  int64_t launches, blocks, blockThreads, allocations, liveAllocations, waits, liveLibraries;
  int64_t powers, sharedBytes;
};

class Traffic {
public:
  Traffic(Counters &counters, unsigned blockThreads, int32_t numSites);

  void add(unsigned thread, int32_t site, AccessKind kind, uint64_t address, int32_t bytes);
  void endBlock();
  /// True if the launch wrote where it also read through the read-only path.
  bool wroteReadOnlyMemory() const;

private:
  /// The lanes that run a site for the same time make one request.
  struct Touch {
    uint64_t request;
    uint64_t sector;
    bool isStore;

    auto operator<=>(const Touch &) const = default;
  };

  Counters &counters;
  size_t numSites;
  /// By thread and site.
  std::vector<uint32_t> visits;
  std::vector<Touch> touches;
  std::unordered_set<uint64_t> written, readOnly;
};

} // namespace simulator
