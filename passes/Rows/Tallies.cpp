#include "Rows/Tallies.h"
#include "Rows/Sweep.h"

using namespace mlir;

namespace sluice {

/// Marks the enclosing loop as a tally. If `step` is a constant, the loop had one iteration and was
/// folded away, so there is none to mark.
static void markLoopOf(Emitter &b, Index step) {
  if (!step.constant())
    b.getInsertionBlock()->getParentOp()->setAttr(tallyAttrName, b.getUnitAttr());
}

Index emitTally(Emitter &b, Index begin, Index end, Index initial,
                function_ref<Index(Index, Index)> body) {
  return emitFold(b, begin, end, initial, [&](Index step, Index before) {
    markLoopOf(b, step);
    return body(step, before);
  });
}

void emitTally(Emitter &b, Index begin, Index end, function_ref<void(Index)> body) {
  emitFor(b, begin, end, [&](Index step) {
    markLoopOf(b, step);
    body(step);
  });
}

bool hasTallies(Operation *op) {
  return op
      ->walk([](scf::ForOp loop) {
        return loop->hasAttr(tallyAttrName) ? WalkResult::interrupt() : WalkResult::advance();
      })
      .wasInterrupted();
}

void expandTakeSlot(TakeSlotOp op) {
  Emitter b(op.getLoc(), op);
  Buffer counters(b, op.getCounters());
  Indices counter = toIndices(b, op.getIndices());
  Index slot = counters.loadIndex(counter);
  counters.store(counter, slot + 1);
  op.replaceAllUsesWith(slot.toValue(b));
  op.erase();
}

} // namespace sluice
