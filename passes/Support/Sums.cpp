#include "Support/Sums.h"

#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;

namespace sluice {

CompensatedSum CompensatedSum::plus(Real term) const {
  Real corrected = term - excess, next = total + corrected;
  Real nextExcess = (next - total) - corrected;
  // An infinite total must stay infinite, and not become NaN.
  return {next, select(abs(nextExcess) < infinity, nextExcess, 0)};
}

static bool isOnlyAddedTo(Value total, OpOperand &yielded);

/// The value that `use` passes a running sum on to. Null if it does anything else with the sum.
static Value continuationOf(OpOperand &use) {
  Operation *user = use.getOwner();
  unsigned number = use.getOperandNumber();
  if (isa<arith::AddFOp, arith::SelectOp>(user) || (isa<arith::SubFOp>(user) && number == 0) ||
      (isa<math::FmaOp>(user) && number == 2))
    return user->getResult(0);
  if (isa<scf::YieldOp>(user) && isa<scf::IfOp>(user->getParentOp()))
    return user->getParentOp()->getResult(number);
  if (auto loop = dyn_cast<scf::ForOp>(user)) {
    BlockArgument inner = loop.getTiedLoopRegionIterArg(&use);
    if (isOnlyAddedTo(inner, *loop.getTiedLoopYieldedValue(inner)))
      return loop.getTiedLoopResult(&use);
  }
  return nullptr;
}

static bool isOnlyAddedTo(Value total, OpOperand &yielded) {
  // Each value that holds the sum, and how many others it is made from.
  llvm::MapVector<Value, int> running;
  running[total] = 0;
  for (size_t next = 0; next < running.size(); ++next)
    for (OpOperand &use : running.begin()[next].first.getUses()) {
      if (&use == &yielded)
        continue;
      Value continuation = continuationOf(use);
      if (!continuation)
        return false;
      ++running[continuation];
    }
  // A choice must keep the sum on both sides, and an addition must not double it.
  return running.contains(yielded.get()) &&
         llvm::all_of(llvm::drop_begin(running), [](const std::pair<Value, int> &each) {
           bool chooses = isa<arith::SelectOp, scf::IfOp>(each.first.getDefiningOp());
           return each.second == (chooses ? 2 : 1);
         });
}

LoopSums::LoopSums(Emitter &b, Block &body, size_t numCarried) : b(b) {
  for (auto [position, carried] : llvm::enumerate(body.getArguments().take_back(numCarried)))
    if (isa<FloatType>(carried.getType()) &&
        isOnlyAddedTo(carried, body.getTerminator()->getOpOperand(position)))
      positions.push_back(position);
}

Values LoopSums::startState(ValueRange initial) const {
  Values state = initial;
  for (size_t position : positions)
    state.push_back(emitZero(b, initial[position].getType()));
  return state;
}

Values LoopSums::advance(ValueRange state, function_ref<Values(ValueRange)> run) const {
  Values carried = resultsOf(state);
  for (size_t position : positions)
    carried[position] = Real::emptySum(b, state[position].getType());
  Values next = run(carried);
  for (auto [position, excess] : llvm::zip(positions, state.take_back(positions.size()))) {
    CompensatedSum sum =
        CompensatedSum{{b, state[position]}, {b, excess}}.plus({b, next[position]});
    next[position] = sum.total;
    next.push_back(sum.excess);
  }
  return next;
}

} // namespace sluice
