#include "Cpu/Target.h"

#include "llvm/ADT/STLExtras.h"

namespace sluice {

constexpr CpuTarget targets[] = {
    {.name = "x86-64-v3",
     .triple = "x86_64-unknown-linux-gnu",
     .baseCpu = "x86-64",
     .cpu = "x86-64-v3",
     .features = "",
     .level = 3,
     .vectorBits = 256,
     .vectorRegisters = 16,
     .byteDots = {"+avxvnni", "llvm.x86.avx512.vpdpbusd.256", ".vnni", /*isSigned=*/false}},
    {.name = "x86-64-v4",
     .triple = "x86_64-unknown-linux-gnu",
     .baseCpu = "x86-64",
     .cpu = "x86-64-v4",
     .features = "",
     .level = 4,
     .vectorBits = 512,
     .vectorRegisters = 32,
     .byteDots = {"+avx512vnni", "llvm.x86.avx512.vpdpbusd.512", ".vnni", /*isSigned=*/false}},
    {.name = "aarch64",
     .triple = "aarch64-unknown-linux-gnu",
     .baseCpu = "generic",
     .cpu = "generic",
     .features = "+neon",
     .level = 8,
     .vectorBits = 128,
     .vectorRegisters = 32,
     .byteDots = {"+dotprod", "llvm.aarch64.neon.sdot", ".dot", /*isSigned=*/true}}};

llvm::ArrayRef<CpuTarget> cpuTargets() { return targets; }

template <typename Predicate>
static const CpuTarget *findWhere(Predicate holds) {
  const CpuTarget *found = llvm::find_if(targets, holds);
  return found == std::end(targets) ? nullptr : found;
}

const CpuTarget *findCpuTarget(llvm::StringRef name) {
  return findWhere([&](const CpuTarget &each) { return each.name == name; });
}

const CpuTarget *findCpuTargetOfWidth(int64_t vectorBits) {
  return findWhere([&](const CpuTarget &each) { return each.vectorBits == vectorBits; });
}

} // namespace sluice
