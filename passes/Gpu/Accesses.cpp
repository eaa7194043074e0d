#include "Gpu/Accesses.h"
#include "Rows/BlockTiles.h"
#include "Vector/Lanes.h"

using namespace mlir;

namespace sluice {

static bool readsFirstElement(Operation *op, Value view) {
  auto load = dyn_cast<memref::LoadOp>(op);
  if (!load || !isa<FloatType>(load.getType()))
    return false;
  if (load.getMemRef() == view)
    return isZeroInteger(load.getIndices().front());
  auto part = view.getDefiningOp<memref::SubViewOp>();
  return part && part.getSource() == load.getMemRef() &&
         isEqualConstantIntOrValueArray(part.getMixedOffsets(),
                                        getAsOpFoldResult(load.getIndices()));
}

/// The sweep that contains `op`, or `op` itself if there is none.
static Operation *sweepAround(Operation *op) {
  auto sweep = op->getParentOfType<linalg::GenericOp>();
  return sweep ? sweep.getOperation() : op;
}

Accesses::Accesses(KernelOp kernel) : isInBlocks(kernel.getInBlocks()) {
  auto add = [&](Value buffer, Access access) {
    // Each thread has its own copy of a total.
    if (rankOf(buffer) > 0 || !buffer.getDefiningOp<memref::AllocaOp>())
      buffers[rootOf(buffer)].push_back(access);
  };
  kernel.walk<WalkOrder::PreOrder>([&](Operation *op) {
    if (auto sweep = dyn_cast<linalg::GenericOp>(op)) {
      reduces |= sweep.getNumReductionLoops() > 0;
      bool inVectors = !isInBlocks && LaneAnalysis::run(sweep).has_value();
      for (OpOperand &operand : sweep->getOpOperands())
        add(operand.get(), {op, inVectors ? operand.get() : nullptr, sweep.isDpsInit(&operand)});
    } else if (auto load = dyn_cast<memref::LoadOp>(op)) {
      add(load.getMemRef(), {sweepAround(op), nullptr, false});
    } else if (auto store = dyn_cast<memref::StoreOp>(op)) {
      add(store.getMemRef(), {sweepAround(op), nullptr, true});
    }
  });
  for (auto &[root, accesses] : buffers)
    if (checkForwarded(root))
      forwarded[root] = accesses.front().view;
  kernel.walk<WalkOrder::PreOrder>([&](scf::ForOp loop) {
    if (!isSpanLoop(loop))
      return WalkResult::advance();
    loop.walk([&](Operation *op) { spanLoops[op] = loop; });
    return WalkResult::skip();
  });
}

bool Accesses::isSpanLoop(scf::ForOp loop) const {
  if (loop.getNumResults() > 0 || loop->getParentOfType<linalg::GenericOp>() ||
      !isOneInteger(loop.getStep()))
    return false;
  // Code before the loop over rows may run in only one block, while a team may span several.
  if (!loop->getParentOfType<scf::ForallOp>() &&
      !loop->getParentOfType<KernelOp>().getOps<scf::ForallOp>().empty())
    return false;
  // Checks are ranked by the true length of the spans, which the mark does not give.
  auto needsWholeTeam = [](Operation *op) {
    return isa<RequireOp, memref::AllocaOp>(op) ? WalkResult::interrupt() : WalkResult::advance();
  };
  if (isInBlocks && loop->hasAttr(apartAttrName))
    return !loop.walk(needsWholeTeam).wasInterrupted();
  for (const auto &[root, all] : buffers) {
    auto inside =
        llvm::filter_to_vector(all, [&](Access each) { return loop->isAncestor(each.op); });
    if (!inside.empty() && (isForwarded(root) || !llvm::all_equal(llvm::map_range(
                                                     inside, std::mem_fn(&Access::writes)))))
      return false;
  }
  return !loop.walk([&](linalg::GenericOp sweep) {
                bool needsTeam = sweep.getNumReductionLoops() > 0 || sharesRow(sweep);
                return needsTeam ? WalkResult::interrupt() : WalkResult::advance();
              })
              .wasInterrupted();
}

ArrayRef<Accesses::Access> Accesses::of(Value root) const {
  const auto *found = buffers.find(root);
  return found == buffers.end() ? ArrayRef<Access>() : found->second;
}

bool Accesses::isReadBack(Value root) const {
  return !llvm::all_equal(llvm::map_range(of(root), std::mem_fn(&Access::writes)));
}

bool Accesses::checkForwarded(Value root) const {
  Access writer = of(root).front();
  if (!writer.writes || !writer.view || of(root).size() == 1)
    return false;
  return llvm::all_of(of(root).drop_front(), [&](Access access) {
    return !access.writes && writer.op->getBlock()->findAncestorOpInBlock(*access.op) &&
           (access.view == writer.view || readsFirstElement(access.op, writer.view));
  });
}

bool Accesses::needsCooperation() const {
  return reduces || isInBlocks || llvm::any_of(llvm::make_first_range(buffers), [&](Value root) {
           return isReadBack(root) || root.getDefiningOp<memref::AllocaOp>();
         });
}

bool Accesses::isForwarded(Value root) const { return forwarded.contains(root); }

bool Accesses::hasOneView(Value root) const {
  return llvm::all_of(
      of(root), [&](Access access) { return access.view && access.view == of(root).front().view; });
}

bool Accesses::isSharedBetweenThreads(Value root) const {
  return isReadBack(root) && !isForwarded(root) && !hasOneView(root);
}

bool Accesses::isPrivate(Value root) const {
  // With a `?` width, totals of f64 would not fit into the registers.
  auto scratch = root.getDefiningOp<memref::AllocaOp>();
  return scratch && (scratch.getType().hasStaticShape() || !elementTypeOf(root).isF64()) &&
         !isForwarded(root) && hasOneView(root) && of(root).front().op != of(root).back().op;
}

bool Accesses::isWalkedByOthers(Value view, linalg::GenericOp sweep) const {
  Value root = rootOf(view);
  return isForwarded(root) || llvm::any_of(of(root), [&](Access access) {
           return access.view == view && access.op != sweep;
         });
}

bool Accesses::sharesRow(linalg::GenericOp sweep) const {
  return llvm::any_of(sweep.getOperands(),
                      [&](Value view) { return isWalkedByOthers(view, sweep); });
}

bool Accesses::isStable(Value view) const {
  ArrayRef<Access> all = of(rootOf(view));
  // A later write through another view would make the values held in registers stale.
  return llvm::count_if(all, std::mem_fn(&Access::writes)) <= 1 &&
         llvm::none_of(all.drop_front(),
                       [&](Access access) { return access.writes && access.view != view; });
}

Value Accesses::findForwardedView(memref::LoadOp load) const {
  return forwarded.lookup(rootOf(load.getMemRef()));
}

} // namespace sluice
