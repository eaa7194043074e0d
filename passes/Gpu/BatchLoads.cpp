#include "Gpu/Carried.h"
#include "Gpu/Team.h"
#include "Passes.h"

using namespace mlir;

namespace sluice {
#define GEN_PASS_DEF_GPUBATCHLOADSPASS
#include "Passes.h.inc"

namespace {

/// Moves the arithmetic on loop-carried values out of a branch, so that the loads left in it can be
/// batched. Both sides' arithmetic then runs after the branch, and a select picks the result.
void moveArithmeticOut(scf::IfOp branch, Carried carried) {
  SmallVector<Operation *> moved;
  for (Region &region : branch->getRegions())
    for (Operation &op : region.front().without_terminator())
      if (carried.follow(&op))
        moved.push_back(&op);
  if (!llvm::all_of(moved, [](Operation *op) { return isPure(op) && op->getNumRegions() == 0; }))
    return;

  Emitter b(branch.getLoc(), branch->getNextNode());
  for (Operation *op : moved)
    op->moveBefore(b.getInsertionBlock(), b.getInsertionPoint());
  for (auto [result, ifTrue, ifFalse] : llvm::zip(
           branch.getResults(), branch.thenYield().getResults(), branch.elseYield().getResults()))
    result.replaceAllUsesWith(arith::SelectOp::create(b, branch.getCondition(), ifTrue, ifFalse));

  // What is now used outside a side becomes a result, which the other side gives as zero.
  auto isOutside = [&](OpOperand &use) { return !branch->isAncestor(use.getOwner()); };
  Values escaping;
  for (Region &region : branch->getRegions())
    for (Operation &op : region.front())
      for (Value result : op.getResults())
        if (llvm::any_of(result.getUses(), isOutside))
          escaping.push_back(result);
  b.setInsertionPoint(branch);
  auto loads = scf::IfOp::create(b, ValueRange(escaping).getTypes(), branch.getCondition(),
                                 /*addThenBlock=*/false, /*addElseBlock=*/false);
  for (auto [value, result] : llvm::zip(escaping, loads.getResults()))
    value.replaceUsesWithIf(result, isOutside);
  for (auto [region, source] : llvm::zip(loads->getRegions(), branch->getRegions())) {
    region.takeBody(source);
    Operation *yield = region.front().getTerminator();
    b.setInsertionPoint(yield);
    yield->setOperands(llvm::map_to_vector(escaping, [&, side = &region](Value value) {
      return value.getParentRegion() == side ? value : emitZero(b, value.getType());
    }));
  }
  branch.erase();
}

class LoopBatcher {
public:
  explicit LoopBatcher(scf::ForOp loop) : b(loop.getLoc(), loop), loop(loop) {
    Carried carried(loop);
    for (auto branch : llvm::to_vector(loop.getOps<scf::IfOp>()))
      if (branch.getNumResults() > 0 && carried.reaches(branch))
        moveArithmeticOut(branch, carried);
    for (Operation &op : loop.getBody()->without_terminator())
      (carried.follow(&op) ? inOrder : batched).push_back(&op);
  }

  void run(int64_t size) {
    Index begin(b, loop.getLowerBound()), end(b, loop.getUpperBound());
    Index left = max(end - begin, 0), done = begin + left / size * size;
    Values carried =
        emitFor(b, begin, done, size, loop.getInitArgs(),
                [&](Index first, ValueRange each) { return emitBatch(first, size, each); });
    for (int64_t rest = size / 2; rest >= 1; rest /= 2) {
      Condition isTaken = equal(left / rest % 2, 1);
      carried = emitIf(
          b, isTaken, [&] { return emitBatch(done, rest, carried); }, [&] { return carried; });
      done = done + select(isTaken, rest, 0);
    }
    loop.replaceAllUsesWith(carried);
    loop.erase();
  }

private:
  Values emitBatch(Index first, int64_t size, Values carried) {
    std::vector<IRMapping> steps(size);
    for (auto [number, step] : llvm::enumerate(steps))
      step.map(loop.getInductionVar(), (first + static_cast<int64_t>(number)).toValue(b));
    for (Operation *op : batched) {
      auto cloneAll = [&] {
        for (IRMapping &step : steps)
          b.clone(*op, step);
      };
      auto check = dyn_cast<RequireOp>(op);
      // One branch for all checks, or LLVM would sink each load past the check before it.
      Condition holds = check && size > 1;
      for (size_t number = 0; number < steps.size() && !holds.is(false); ++number)
        holds = holds & Condition(b, steps[number].lookupOrDefault(check.getCondition()));
      emitBranches(b, holds, [] {}, cloneAll);
    }
    for (IRMapping &step : steps) {
      step.map(loop.getRegionIterArgs(), carried);
      for (Operation *op : inOrder)
        b.clone(*op, step);
      carried = llvm::map_to_vector<6>(loop.getYieldedValues(),
                                       [&](Value value) { return step.lookupOrDefault(value); });
    }
    return carried;
  }

  Emitter b;
  scf::ForOp loop;
  SmallVector<Operation *> batched, inOrder;
};

/// True for an innermost loop with step 1 and at most one check, which must not depend on a carried
/// value. With two checks, batching could report a later iteration's first check before an earlier
/// iteration's second.
bool canBatch(scf::ForOp loop) {
  Carried carried(loop);
  int checks = 0;
  bool isSimple = true;
  for (Operation &op : loop.getBody()->without_terminator()) {
    bool isCarried = carried.follow(&op);
    op.walk([&](Operation *nested) {
      if (isa<scf::ForOp>(nested) || (isa<RequireOp>(nested) && (isCarried || ++checks > 1)))
        isSimple = false;
    });
  }
  return isSimple && loop.getStep().getType().isIndex() && isOneInteger(loop.getStep()) &&
         !loop.getUnsignedCmp();
}

struct GpuBatchLoadsPass : impl::GpuBatchLoadsPassBase<GpuBatchLoadsPass> {
  void runOnOperation() override {
    getOperation().walk([](scf::ForOp loop) {
      auto size = dyn_cast_if_present<IntegerAttr>(loop->removeAttr(batchAttrName));
      if (size && size.getInt() > 1 && llvm::isPowerOf2_64(size.getInt()) && canBatch(loop))
        LoopBatcher(loop).run(size.getInt());
    });
  }
};

} // namespace
} // namespace sluice
