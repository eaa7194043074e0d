// All that the compiler knows of each kind of CPU.
#pragma once

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/StringRef.h"

namespace sluice {

/// An instruction that adds four products of bytes to each i32 of a vector.
struct ByteDots {
  /// LLVM's names, and the ending of the code that uses it.
  llvm::StringLiteral feature, intrinsic, suffix;
  /// Otherwise it takes unsigned bytes on the left.
  bool isSigned;
};

struct CpuTarget {
  /// Every target has lines of this size, so the stages that serve them all may count on it.
  static constexpr int64_t cacheLineBytes = 64;

  /// As `--arch` gives it.
  llvm::StringLiteral name;
  /// In LLVM's terms. `baseCpu` is what any machine of the triple can run.
  llvm::StringLiteral triple, baseCpu, cpu, features;
  /// What `runtime::cpuLevel` must reach.
  int level;
  int64_t vectorBits, vectorRegisters;
  /// Only some of its CPUs have them.
  ByteDots byteDots;
};

/// Those of one triple are in the order from the oldest to the best.
llvm::ArrayRef<CpuTarget> cpuTargets();
/// Null if there is none.
const CpuTarget *findCpuTarget(llvm::StringRef name);
/// The target whose schedules serve `--vector-bits`, or null.
const CpuTarget *findCpuTargetOfWidth(int64_t vectorBits);

} // namespace sluice
