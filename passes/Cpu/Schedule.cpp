// Every tuned number of the CPU target that may differ between kernels is chosen here.
#include "Passes.h"

using namespace mlir;

namespace sluice {
#define GEN_PASS_DEF_CPUSCHEDULEPASS
#include "Passes.h.inc"

namespace {

/// A quarter of the vector registers stay free for the loaded row, its weight and conversions.
int64_t stripRegisters(int64_t vectorBits) { return vectorBits == 512 ? 24 : 12; }

/// Enough misses in flight to cover the latency of memory. More gain nothing, and on Zen 3 they
/// slow the reading of a table that fits the last cache by a quarter.
int64_t prefetchLines(StringRef cpu) { return cpu == "znver3" ? 64 : 128; }

/// Most cores keep more misses in flight from their second-level cache. Zen 5 keeps as many from
/// its first, and then reads a table that fits the last level a third faster.
int64_t gatherCache(StringRef cpu) { return cpu == "znver5" ? 1 : 2; }

/// A quarter of a typical last-level cache. A smaller result is better left there for its reader.
constexpr int64_t streamingBytes = 8 << 20;

struct CpuSchedulePass : impl::CpuSchedulePassBase<CpuSchedulePass> {
  using Base::Base;

  void runOnOperation() override {
    for (auto kernel : getOperation().getOps<KernelOp>()) {
      if (kernel.getSchedule())
        continue;
      int64_t bits = vectorBits;
      auto schedule = CpuScheduleAttr::getChecked(
          [&] { return emitError(kernel.getLoc()); }, &getContext(), bits, stripRegisters(bits),
          prefetchLines(tune), streamingBytes, gatherCache(tune));
      if (!schedule)
        return signalPassFailure();
      kernel.setScheduleAttr(schedule);
    }
  }
};

} // namespace
} // namespace sluice
