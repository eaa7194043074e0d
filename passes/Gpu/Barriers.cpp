#include "Gpu/Barriers.h"

#include "mlir/Interfaces/LoopLikeInterface.h"

using namespace mlir;

namespace sluice {
namespace {

/// A buffer, and whether it is written.
using Touch = std::pair<Value, unsigned>;
/// What may have happened since the last barrier.
using Pending = DenseSet<Touch>;

class BarrierFinder {
public:
  explicit BarrierFinder(const Accesses &accesses) : accesses(accesses) {
    for (const auto &[root, all] : accesses.byBuffer())
      if (accesses.isSharedBetweenThreads(root))
        for (const Accesses::Access &access : all) {
          scf::ForOp loop = accesses.findSpanLoop(access.op);
          touches[loop ? loop : access.op].emplace_back(root, access.writes);
        }
  }

  Pending visit(Block &block, Pending pending) {
    for (Operation &op : block)
      pending = op.getNumRegions() == 0 || isa<linalg::GenericOp>(op) || accesses.findSpanLoop(&op)
                    ? visitAccess(&op, std::move(pending))
                    : visitRegions(&op, std::move(pending));
    return pending;
  }

  SetVector<Operation *> barriers;

private:
  Pending visitAccess(Operation *op, Pending pending) {
    SmallVector<Touch> own = touches.lookup(op);
    // Two writes normally need no barrier, since the spans of one row never overlap. But the next
    // row reuses the scratch, and its spans may lie anywhere in it. And a tile may be overwritten.
    bool reusesScratch = isa<memref::AllocaOp>(op) && pending.contains({op->getResult(0), true});
    if (reusesScratch || llvm::any_of(own, [&](Touch touch) {
          return pending.contains({touch.first, !touch.second}) ||
                 (accesses.isInBlocks && pending.contains({touch.first, true}));
        }))
      barriers.insert(op);
    if (barriers.contains(op))
      pending.clear();
    pending.insert_range(own);
    return pending;
  }

  /// Assumes that any region may be skipped, and that a loop's body may run again after itself.
  Pending visitRegions(Operation *op, Pending before) {
    Pending after = before;
    for (Region &region : op->getRegions())
      for (Block &block : region) {
        after.insert_range(visit(block, before));
        if (isa<LoopLikeOpInterface>(op) && after.size() > before.size())
          visit(block, after);
      }
    return after;
  }

  const Accesses &accesses;
  DenseMap<Operation *, SmallVector<Touch>> touches;
};

} // namespace

SetVector<Operation *> findBarriers(KernelOp kernel, const Accesses &accesses) {
  BarrierFinder finder(accesses);
  finder.visit(*kernel.getBody(), {});
  return std::move(finder.barriers);
}

} // namespace sluice
