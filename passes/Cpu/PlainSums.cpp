#include "Cpu/PlainSums.h"
#include "Rows/Sweep.h"
#include "Support/Sums.h"
#include "Vector/Totals.h"

using namespace mlir;

namespace sluice {

static void compensate(linalg::GenericOp sweep, Value total, OpOperand &yielded) {
  Emitter b(sweep.getLoc(), sweep);
  Buffer excess = allocateScratchBlock(b, {}, total.getType());
  excess.store({}, emitZero(b, total.getType()));
  // With zero in place of the running total, the body yields just this column's term.
  total.replaceAllUsesWith(Real::emptySum(b, total.getType()));
  b.setInsertionPoint(yielded.getOwner());
  CompensatedSum sum = CompensatedSum{{b, total}, excess.loadReal({})}.plus({b, yielded.get()});
  excess.store({}, sum.excess);
  yielded.set(sum.total);
}

void compensateSums(linalg::GenericOp sweep) {
  if (!Totals::of(sweep))
    return;
  for (auto [destination, total, next] :
       llvm::zip(sweep.getOutputs(), sweep.getRegionOutputArgs(),
                 sweep.getBody()->getTerminator()->getOpOperands()))
    if (rankOf(destination) == 0 && !next.get().getDefiningOp<arith::MaximumFOp>())
      compensate(sweep, total, next);
}

} // namespace sluice
