#include "Fusion/Grouping.h"
#include "Fusion/Notes.h"
#include "Passes.h"
#include "Rows/RowOpInterface.h"
#include "Support/GraphShapes.h"

using namespace mlir;

namespace sluice {
#define GEN_PASS_DEF_FUSEROWSPASS
#include "Passes.h.inc"

namespace {

GroupOp createGroup(Emitter &b, ValueRange yielded, int64_t loopRank) {
  auto group = GroupOp::create(b, yielded.getTypes(), loopRank);
  b.createBlock(&group.getRegion());
  b.setInsertionPoint(YieldOp::create(b, yielded));
  return group;
}

GroupOp wrap(Group &plan) {
  llvm::sort(plan.members, std::mem_fn(&Operation::isBeforeInBlock));
  llvm::SmallPtrSet<Operation *, 8> members(llvm::from_range, plan.members);
  auto isOutside = [&](OpOperand &use) { return !members.contains(use.getOwner()); };
  Values yielded;
  for (Operation *member : plan.members)
    for (Value result : member->getResults())
      if (llvm::any_of(result.getUses(), isOutside))
        yielded.push_back(result);

  Emitter b(plan.root->getLoc(), plan.root);
  GroupOp group = createGroup(b, yielded, plan.loopRank);
  Operation *yield = group.getBody()->getTerminator();
  members.insert(yield);
  for (Operation *member : plan.members)
    member->moveBefore(yield);
  for (auto [inner, result] : llvm::zip(yielded, group.getResults()))
    inner.replaceUsesWithIf(result, isOutside);
  return group;
}

/// Each result has a buffer of its own, so an argument or a repeated value is copied.
void copyBorrowedResults(Operation *exit) {
  DenseSet<Value> returned;
  for (OpOperand &result : exit->getOpOperands()) {
    Value value = result.get();
    if (!isTensor(value) || (isa<OpResult>(value) && returned.insert(value).second))
      continue;
    Emitter b(exit->getLoc(), exit);
    result.set(createGroup(b, value, rowRankOf(value)).getResult(0));
  }
}

struct FuseRowsPass : impl::FuseRowsPassBase<FuseRowsPass> {
  using Base::Base;

  void runOnOperation() override {
    if (getOperation().isExternal())
      return;
    Block &body = getOperation().front();
    FailureOr<std::deque<Group>> groups = formGroups(body, maxOps);
    if (failed(groups))
      return signalPassFailure();
    DenseMap<Operation *, const Group *> plans;
    for (Group &group : *groups)
      plans[wrap(group)] = &group;
    copyBorrowedResults(body.getTerminator());
    if (!explain)
      return;
    int64_t number = 0;
    for (auto group : body.getOps<GroupOp>()) {
      const Group *plan = plans.lookup(group);
      GroupNote{++number, plan ? describeOps(plan->members) : "a copy into a result",
                plan ? plan->whyNotFused : ""}
          .recordOn(group);
    }
  }
};

} // namespace
} // namespace sluice
