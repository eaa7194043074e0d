#include "Processor.h"

#ifdef __x86_64__
#include <cpuid.h>
#else
#include <sys/auxv.h>
#endif

namespace sluice::runtime {

#ifdef __x86_64__

static bool hasAll(unsigned bits, unsigned wanted) { return (bits & wanted) == wanted; }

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

uint64_t readCpuModel() {
  unsigned model = 0, unused = 0;
  __get_cpuid(1, &model, &unused, &unused, &unused);
  return model;
}

#else

constexpr int armv8 = 8;

int detectCpuLevel() { return armv8; }

int detectByteDots() { return getauxval(AT_HWCAP) & HWCAP_ASIMDDP ? 1 | 1 << armv8 : 1; }

uint64_t readCpuModel() {
  uint64_t model = 0;
  // Linux then answers for this register, which a program may not read by itself.
  if (getauxval(AT_HWCAP) & HWCAP_CPUID)
    __asm__ volatile("mrs %0, midr_el1" : "=r"(model));
  return model;
}

#endif

} // namespace sluice::runtime
