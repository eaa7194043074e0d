// What the machine offers. Each answer is found once.
#pragma once

namespace sluice::runtime {

/// 4 for x86-64-v4, 3 for x86-64-v3, and 1 for anything older.
int cpuLevel();

/// True if the CPU has the VNNI of this level: AVX512-VNNI for 4, and AVX-VNNI for 3.
bool hasByteDots(int level);

/// The most threads that a default may have: fewer than SLUICE_MAX_THREADS under a CPU quota.
int threadLimit();

/// $SLUICE_NUM_THREADS, else the number of cores that this process may use, up to that limit.
int defaultThreadCount();

} // namespace sluice::runtime
