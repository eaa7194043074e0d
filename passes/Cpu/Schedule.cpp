// Every tuned number of the CPU target that may differ between kernels is chosen here.
#include "Passes.h"

using namespace mlir;

namespace sluice {
#define GEN_PASS_DEF_CPUSCHEDULEPASS
#include "Passes.h.inc"

namespace {

/// The vector registers for a strip: the columns whose totals a gather keeps in registers during
/// one walk of its bag. A quarter of all stay free for the loaded row, its weight and conversions.
int64_t stripRegisters(const CpuTarget &target) { return target.vectorRegisters * 3 / 4; }

/// How many cache lines to prefetch ahead: enough to cover the latency of memory. More gain
/// nothing, and on Zen 3 they slow the reading of a table that fits the last cache by a quarter.
int64_t prefetchLines(StringRef cpu) { return cpu == "znver3" ? 64 : 128; }

/// The cache level that gathered rows are prefetched into. Most cores can keep more misses in
/// flight from their second level. Zen 5 keeps as many from its first, and then reads a table that
/// fits the last level a third faster.
int64_t gatherCache(StringRef cpu) { return cpu == "znver5" ? 1 : 2; }

/// Results of this size or more are written past the cache. It is a quarter of a typical last-level
/// cache; a smaller result is better left there for its reader.
constexpr int64_t streamingBytes = 8 << 20;

struct CpuSchedulePass : impl::CpuSchedulePassBase<CpuSchedulePass> {
  using Base::Base;

  void runOnOperation() override {
    const CpuTarget *target = requireCpuTarget(getOperation(), vectorBits);
    if (!target)
      return signalPassFailure();
    for (auto kernel : getOperation().getOps<KernelOp>()) {
      if (kernel.getSchedule())
        continue;
      auto schedule = CpuScheduleAttr::getChecked(
          [&] { return emitError(kernel.getLoc()); }, &getContext(), target->vectorBits,
          stripRegisters(*target), prefetchLines(tune), streamingBytes, gatherCache(tune));
      if (!schedule)
        return signalPassFailure();
      kernel.setScheduleAttr(schedule);
    }
  }
};

} // namespace

const CpuTarget *requireCpuTarget(Operation *op, int64_t vectorBits) {
  const CpuTarget *target = findCpuTargetOfWidth(vectorBits);
  if (!target)
    emitError(op->getLoc(), "expects vector_bits to be 128, 256 or 512, but got ") << vectorBits;
  return target;
}

} // namespace sluice
