#include "Passes.h"
#include "Support/Emit.h"

using namespace mlir;

namespace sluice {
#define GEN_PASS_DEF_CHOOSEGRAINSPASS
#include "Passes.h.inc"

namespace {

struct ChooseGrainsPass : impl::ChooseGrainsPassBase<ChooseGrainsPass> {
  using Base::Base;

  void runOnOperation() override {
    // In the order of `Grain`.
    std::array<int64_t, 4> counts = {ids, rows, steps, bags};
    if (*llvm::min_element(counts) < 1) {
      emitError(getOperation().getLoc(), "expects grains of 1 or more");
      return signalPassFailure();
    }
    getOperation().walk([&](GrainOp op) {
      Emitter b(op.getLoc(), op);
      int64_t count = counts[llvm::to_underlying(op.getKind())];
      op.replaceAllUsesWith(Index(count).toValue(b));
      op.erase();
    });
  }
};

} // namespace
} // namespace sluice
