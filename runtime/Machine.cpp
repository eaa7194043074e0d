#include "Machine.h"

#include "CpuQuota.h"
#include "OldGlibc.h"
#include "Processor.h"
#include "sluice/abi.h"

#include <atomic>
#include <cstdlib>
#include <sched.h>
#include <unistd.h>

namespace sluice::runtime {
namespace {

int detectThreadLimit() {
  int quota = readCpuQuota();
  return quota > 0 && quota < SLUICE_MAX_THREADS ? quota : SLUICE_MAX_THREADS;
}

int detectThreadCount() {
  const char *setting = getenv("SLUICE_NUM_THREADS");
  long count = setting ? parseLong(setting, nullptr, 10) : 0;
  if (count <= 0) {
    cpu_set_t allowed;
    count = sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed)
                                                                : sysconf(_SC_NPROCESSORS_ONLN);
    count = count < threadLimit() ? count : threadLimit();
  }
  return count < 1 ? 1 : count > SLUICE_MAX_THREADS ? SLUICE_MAX_THREADS : static_cast<int>(count);
}

/// Caches the result by hand, since a static with a run-time initialiser would need libstdc++'s
/// guard functions. Racing callers find the same value.
template <int (*Detect)()>
int detectOnce() {
  static std::atomic<int> cached{0};
  int value = cached.load(std::memory_order_relaxed);
  if (value == 0) {
    value = Detect();
    cached.store(value, std::memory_order_relaxed);
  }
  return value;
}

} // namespace

int cpuLevel() { return detectOnce<detectCpuLevel>(); }
bool hasByteDots(int level) { return (detectOnce<detectByteDots>() >> level & 1) != 0; }
int threadLimit() { return detectOnce<detectThreadLimit>(); }
int defaultThreadCount() { return detectOnce<detectThreadCount>(); }

} // namespace sluice::runtime
