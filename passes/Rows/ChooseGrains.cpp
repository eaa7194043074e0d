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
    if (ids < 1 || rows < 1 || steps < 1) {
      emitError(getOperation().getLoc(), "expects grains of 1 or more");
      return signalPassFailure();
    }
    getOperation().walk([&](GrainOp op) {
      Emitter b(op.getLoc(), op);
      int64_t count = op.getKind() == Grain::Ids ? ids : op.getKind() == Grain::Rows ? rows : steps;
      op.replaceAllUsesWith(Index(count).toValue(b));
      op.erase();
    });
  }
};

} // namespace
} // namespace sluice
