#include "Traffic.h"

#include <algorithm>

namespace simulator {

constexpr uint64_t sectorBytes = 32, warpThreads = 32, widestAccess = 16;

Traffic::Traffic(Counters &counters, unsigned blockThreads, int32_t numSites)
    : counters(counters), numSites(numSites), visits(blockThreads * this->numSites) {}

void Traffic::add(unsigned thread, int32_t site, AccessKind kind, uint64_t address, int32_t bytes) {
  bool isStore = kind == AccessKind::Store;
  Counters::Direction &direction = isStore ? counters.stores : counters.loads;
  direction.bytes += bytes;
  // The back end splits a wider access.
  for (uint64_t part = address; part < address + bytes; part += widestAccess) {
    uint64_t visit = visits[thread * numSites + site]++;
    uint64_t request = (thread / warpThreads * numSites + site) << 32 | visit;
    ++direction.accesses;
    touches.push_back({request, part / sectorBytes, isStore});
    if (kind != AccessKind::Load)
      (isStore ? written : readOnly).insert(part / sectorBytes);
  }
}

void Traffic::endBlock() {
  std::ranges::sort(touches);
  touches.erase(std::unique(touches.begin(), touches.end()), touches.end());
  for (const Touch &touch : touches)
    ++(touch.isStore ? counters.stores : counters.loads).sectors;
  touches.clear();
  std::ranges::fill(visits, 0);
}

bool Traffic::wroteReadOnlyMemory() const {
  return std::ranges::any_of(written, [&](uint64_t sector) { return readOnly.contains(sector); });
}

} // namespace simulator
