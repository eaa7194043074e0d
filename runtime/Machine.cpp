#include "Machine.h"

#include "CpuQuota.h"
#include "sluice/abi.h"

#include <atomic>
#include <cpuid.h>
#include <cstdlib>
#include <sched.h>
#include <unistd.h>

namespace sluice::runtime {
namespace {

bool hasAll(unsigned bits, unsigned wanted) { return (bits & wanted) == wanted; }

int detectCpuLevel() {
  unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;
  if (!__get_cpuid(1, &eax, &ebx, &ecx, &edx) ||
      !hasAll(ecx, bit_AVX | bit_FMA | bit_F16C | bit_MOVBE | bit_OSXSAVE))
    return 1;
  // The operating system must also save the wide registers.
  constexpr unsigned ymmState = 0x06, zmmState = 0xe6;
  unsigned savedState = 0;
  __asm__ volatile("xgetbv" : "=a"(savedState), "=d"(edx) : "c"(0));
  if (!hasAll(savedState, ymmState) || !__get_cpuid_count(7, 0, &eax, &ebx, &ecx, &edx) ||
      !hasAll(ebx, bit_AVX2 | bit_BMI | bit_BMI2))
    return 1;
  constexpr unsigned avx512 =
      bit_AVX512F | bit_AVX512BW | bit_AVX512CD | bit_AVX512DQ | bit_AVX512VL;
  return hasAll(savedState, zmmState) && hasAll(ebx, avx512) ? 4 : 3;
}

/// A bit for each level that has them. The lowest is always set, since 0 means "not yet known".
int detectByteDots() {
  unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;
  int levels = 1;
  if (__get_cpuid_count(7, 0, &eax, &ebx, &ecx, &edx) && hasAll(ecx, bit_AVX512VNNI))
    levels |= 1 << 4;
  bool hasNextLeaf = eax >= 1;
  if (hasNextLeaf && __get_cpuid_count(7, 1, &eax, &ebx, &ecx, &edx) && hasAll(eax, bit_AVXVNNI))
    levels |= 1 << 3;
  return levels;
}

int detectThreadLimit() {
  int quota = readCpuQuota();
  return quota > 0 && quota < SLUICE_MAX_THREADS ? quota : SLUICE_MAX_THREADS;
}

int detectThreadCount() {
  const char *setting = getenv("SLUICE_NUM_THREADS");
  long count = setting ? strtol(setting, nullptr, 10) : 0;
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
