#include "Gpu/WarpTallies.h"
#include "Gpu/Carried.h"
#include "Gpu/Team.h"
#include "Rows/BlockTiles.h"
#include "Rows/Tallies.h"

using namespace mlir;

namespace sluice {
namespace {

/// Steps of one thread whose loads are in flight together.
constexpr int64_t stepsInFlight = 4;

class TallyDistributor {
public:
  TallyDistributor(Emitter &b, const Team &warp, scf::ForOp loop)
      : b(b), warp(warp), loop(loop), end(b, loop.getUpperBound()) {
    Carried carried(loop);
    for (Operation &op : loop.getBody()->without_terminator())
      (carried.follow(&op) ? afterTotal : beforeTotal).push_back(&op);
  }

  void run() {
    loop.replaceAllUsesWith(
        emitFor(b, {b, loop.getLowerBound()}, end, warpThreads * stepsInFlight, loop.getInitArgs(),
                [&](Index first, ValueRange totals) { return emitRound(first, totals); }));
  }

private:
  /// One thread's iteration of the loop. A thread past the end repeats the last iteration, so that
  /// it takes part in the warp's shuffles, but adds and writes nothing.
  struct Step {
    IRMapping values;
    Condition isActive;
  };

  Values emitRound(Index first, Values totals) {
    std::array<Step, stepsInFlight> steps;
    Index position = first + warp.member();
    for (Step &step : steps) {
      step.isActive = position < end;
      step.values.map(loop.getInductionVar(), min(position, end - 1).toValue(b));
      position = position + warpThreads;
    }
    for (Operation *op : beforeTotal)
      for (Step &step : steps)
        emit(op, step);
    for (Step &step : steps) {
      for (auto [total, before, term] :
           llvm::zip(totals, loop.getRegionIterArgs(), emitTerms(step))) {
        Index upToHere = Index(b, total) + warp.emitRunningTotal(term);
        step.values.map(before, (upToHere - term).toValue(b));
        total = warp.emitFromMember(upToHere, warpThreads - 1).toValue(b);
      }
      for (Operation *op : afterTotal)
        emit(op, step);
    }
    return totals;
  }

  /// What a step adds to each total, found by running its arithmetic with totals of zero.
  Indices emitTerms(const Step &step) {
    IRMapping fromZero = step.values;
    for (Value before : loop.getRegionIterArgs())
      fromZero.map(before, Index(0).toValue(b));
    for (Operation *op : llvm::make_filter_range(afterTotal, isPure))
      b.clone(*op, fromZero);
    return llvm::map_to_vector<4>(loop.getYieldedValues(), [&](Value next) {
      return select(step.isActive, {b, fromZero.lookupOrDefault(next)}, 0);
    });
  }

  void emit(Operation *op, Step &step) {
    if (auto take = dyn_cast<TakeSlotOp>(op))
      return step.values.map(take.getResult(), emitSlot(take, step).toValue(b));
    Operation *copy = b.clone(*op, step.values);
    if (op->getNumResults() == 0)
      guardWith(b, step.isActive, copy);
  }

  /// Threads that use the same counter get consecutive slots in lane order, and the last of them
  /// advances the counter.
  Index emitSlot(TakeSlotOp take, const Step &step) {
    Buffer counters(b, take.getCounters());
    Indices counter;
    for (Value index : take.getIndices())
      counter.emplace_back(b, step.values.lookupOrDefault(index));
    Index first = counters.loadIndex(counter);
    auto [earlier, all] = warp.emitCountOfEqual(select(step.isActive, counter.back(), -1));
    warp.emitBarrier();
    emitWhen(b, step.isActive & equal(earlier + 1, all),
             [&] { counters.store(counter, first + all); });
    warp.emitBarrier();
    return first + earlier;
  }

  Emitter &b;
  const Team &warp;
  scf::ForOp loop;
  Index end;
  SmallVector<Operation *> beforeTotal, afterTotal;
};

bool isTally(Operation *op) { return op->hasAttr(tallyAttrName); }

void distributeWithin(Operation *root, Emitter &b, const Team &warp) {
  auto findOutsideTallies = [&](auto isWanted) {
    SmallVector<Operation *> found;
    root->walk<WalkOrder::PreOrder>([&](Operation *op) {
      if (isWanted(op))
        found.push_back(op);
      return isTally(op) ? WalkResult::skip() : WalkResult::advance();
    });
    return found;
  };
  for (Operation *take : findOutsideTallies(llvm::IsaPred<TakeSlotOp>))
    expandTakeSlot(cast<TakeSlotOp>(take));
  for (Operation *writer :
       findOutsideTallies([](Operation *op) { return isTally(op) || isa<memref::StoreOp>(op); })) {
    b.setInsertionPoint(writer);
    b.setLoc(writer->getLoc());
    warp.emitBarrier();
    if (isTally(writer))
      TallyDistributor(b, warp, cast<scf::ForOp>(writer)).run();
    else
      guardWith(b, equal(warp.member(), 0), b.clone(*writer));
    warp.emitBarrier();
    writer->erase();
  }
}

} // namespace

void distributeTallies(KernelOp kernel) {
  auto b = Emitter::atBlockBegin(kernel.getLoc(), kernel.getBody());
  Team team(b, kernel);
  if (!kernel.getInBlocks())
    return distributeWithin(kernel, b, team);
  Team warp = team.emitPart(warpThreads);
  SmallVector<scf::ForOp> loops;
  kernel.walk([&](scf::ForOp loop) {
    if (loop->hasAttr(apartAttrName))
      loops.push_back(loop);
  });
  for (scf::ForOp loop : loops) {
    int64_t threads = hasTallies(loop) ? warpThreads : 1;
    if (threads > 1)
      distributeWithin(loop, b, warp);
    b.setInsertionPoint(loop);
    loop.setLowerBound((team.member() / threads).toValue(b));
    loop.setStep((team.size() / threads).toValue(b));
    b.setInsertionPointAfter(loop);
    team.emitBarrier();
  }
}

} // namespace sluice
