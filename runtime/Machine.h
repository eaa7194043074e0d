// What the machine offers. Each answer is found once.
#pragma once

namespace sluice::runtime {

/// 4 for x86-64-v4, 3 for x86-64-v3, and 1 for anything older. On AArch64 it is 8.
int cpuLevel();

/// True if the CPU has the byte dot products of this level: AVX512-VNNI, AVX-VNNI or Arm's.
bool hasByteDots(int level);

/// The most threads that a default may have: fewer than SLUICE_MAX_THREADS under a CPU quota.
int threadLimit();

/// $SLUICE_NUM_THREADS, else the number of cores that this process may use, up to that limit.
int defaultThreadCount();

} // namespace sluice::runtime
