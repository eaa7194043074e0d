// All that the runtime does differently on x86-64 and on AArch64.
#pragma once

#include <cstdint>
#include <elf.h>

namespace sluice::runtime {

/// See `cpuLevel`.
int detectCpuLevel();
/// A bit for each level that has them. The lowest is always set, since 0 means "not yet known".
int detectByteDots();
/// Differs between CPUs that are tuned for differently.
uint64_t readCpuModel();

#ifdef __x86_64__

constexpr int ownMachine = EM_X86_64;
constexpr const char *machineName = "x86-64", *byteDotsName = "VNNI";

inline void pauseBriefly() { __builtin_ia32_pause(); }
/// Streaming stores are not ordered with the store that tells another thread about them.
inline void finishStreamingStores() { __builtin_ia32_sfence(); }
/// How this thread rounds, and what it does with subnormal numbers.
inline uint64_t readFloatModes() { return __builtin_ia32_stmxcsr(); }
inline void setFloatModes(uint64_t modes) { __builtin_ia32_ldmxcsr(modes); }

#else

constexpr int ownMachine = EM_AARCH64;
constexpr const char *machineName = "aarch64", *byteDotsName = "dot products";

/// `yield` does nothing on most cores.
inline void pauseBriefly() { __asm__ volatile("isb"); }
/// A release orders them as it does any store.
inline void finishStreamingStores() {}
inline uint64_t readFloatModes() {
  uint64_t modes = 0;
  __asm__ volatile("mrs %0, fpcr" : "=r"(modes));
  return modes;
}
inline void setFloatModes(uint64_t modes) { __asm__ volatile("msr fpcr, %0" : : "r"(modes)); }

#endif

} // namespace sluice::runtime
