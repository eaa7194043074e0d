#include "Passes.h"
#include "Support/Emit.h"

using namespace mlir;

namespace sluice {
#define GEN_PASS_DEF_EXPANDNIBBLESPASS
#include "Passes.h.inc"

namespace {

void expand(LoadNibbleOp op) {
  Emitter b(op.getLoc(), op);
  Indices index = toIndices(b, op.getIndices());
  Index half = std::exchange(index.back(), index.back() / 2);
  Value byte = memref::LoadOp::create(b, op.getBuffer(), toValues(b, index));
  Index both(b, arith::IndexCastUIOp::create(b, b.getIndexType(), byte).getResult());
  Value code = (shiftRight(b, both, half % 2 * 4) % 16).toValue(b);
  op.replaceAllUsesWith(arith::IndexCastUIOp::create(b, op.getType(), code).getResult());
  op.erase();
}

struct ExpandNibblesPass : impl::ExpandNibblesPassBase<ExpandNibblesPass> {
  void runOnOperation() override { getOperation().walk(expand); }
};

} // namespace
} // namespace sluice
