#include "Cpu/PlainSums.h"
#include "Rows/Sweep.h"
#include "Vector/Totals.h"

using namespace mlir;

namespace sluice {

static void compensate(linalg::GenericOp sweep, Value destination, Value total, Operation *step) {
  Emitter b(sweep.getLoc(), sweep);
  Buffer sum(b, destination), errors = allocateScratchBlock(b, {}, total.getType());
  errors.store({}, Real::emptySum(b, total.getType()));

  // The same step from minus what it added gives what it lost.
  b.setInsertionPointAfter(step);
  IRMapping fromDifference;
  fromDifference.map(total, Value(Real(b, total) - Real(b, step->getResult(0))));
  errors.store({}, errors.loadReal({}) + Real(b, b.clone(*step, fromDifference)->getResult(0)));

  // An infinite sum leaves no error to add, and adding none would lose the sign of a zero.
  b.setInsertionPointAfter(sweep);
  Real rounded = sum.loadReal({}), lost = errors.loadReal({});
  Condition isUsable = (abs(lost) > 0) & (abs(lost) < infinity);
  sum.store({}, select(isUsable, rounded + lost, rounded));
}

void compensateSums(linalg::GenericOp sweep) {
  if (!Totals::of(sweep))
    return;
  for (auto [destination, total, next] : llvm::zip(sweep.getOutputs(), sweep.getRegionOutputArgs(),
                                                   sweep.getBody()->getTerminator()->getOperands()))
    if (rankOf(destination) == 0 && !next.getDefiningOp<arith::MaximumFOp>())
      compensate(sweep, destination, total, next.getDefiningOp());
}

} // namespace sluice
