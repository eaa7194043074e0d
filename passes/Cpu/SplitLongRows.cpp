#include "Cpu/Buffers.h"
#include "Cpu/Recut.h"
#include "Vector/Footprint.h"
#include "Vector/Lanes.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"

using namespace mlir;

namespace sluice {
namespace {

/// True if no column of a step depends on another, and repeating all but its stores does no harm.
bool hasIndependentColumns(Operation *scope, const Footprint &footprint, int64_t loopRank) {
  if (!footprint.isRepeatable() || !llvm::all_of(footprint.writes, isResultOrTemporary))
    return false;
  WalkResult search = scope->walk([&](Operation *op) {
    bool isStore = isa<linalg::GenericOp, memref::StoreOp>(op);
    // Only a loop lets the runtime skip the checks of a kernel with no rows.
    bool isRefused = isa<CountBadIdsOp>(op) || (isa<RequireOp>(op) && isa<KernelOp>(scope)) ||
                     (isStore && op->getParentOfType<scf::ForOp>());
    if (auto sweep = dyn_cast<linalg::GenericOp>(op))
      isRefused |= !LaneAnalysis::run(sweep) || rankOf(rootOf(sweep.getOutputs()[0])) <= loopRank;
    return isRefused ? WalkResult::interrupt() : WalkResult::advance();
  });
  return !search.wasInterrupted();
}

void cutSweep(Emitter &b, linalg::GenericOp sweep, Index piece) {
  b.setInsertionPoint(sweep);
  Index length(b, lengthOf(b, sweep));
  if ((length <= pieceColumns).is(true))
    return guardWith(b, equal(piece, 0), sweep);
  Index first = min(piece * pieceColumns, length);
  redirect(b, sweep, min(length - first, pieceColumns),
           [&](Value view) { return Place::startOf(b, view) + first; });
  sweep.walk([&](linalg::IndexOp step) {
    b.setInsertionPointAfter(step);
    auto column = arith::AddIOp::create(b, step, first.toValue(b));
    step.getResult().replaceAllUsesExcept(column, column);
  });
}

} // namespace

/// The pieces are the outer loop, so the first of them meets every failed check in order.
void splitLongRows(KernelOp kernel, scf::ForallOp loop) {
  Operation *scope = loop ? loop.getOperation() : kernel;
  // The last axis of a buffer with no more axes than the loop is shared out already.
  int64_t loopRank = loop ? loop.getRank() : 0;
  Footprint footprint(scope);
  if (!hasIndependentColumns(scope, footprint, loopRank))
    return;
  Emitter b(kernel.getLoc(), kernel);
  Index width = 0;
  for (Value buffer : footprint.writes)
    if (rankOf(buffer) > loopRank)
      width = max(width, emitExtents(b, buffer).back());
  Index pieces = max(divideCeil(width, pieceColumns), 1);
  if (pieces.is(1))
    return;

  SmallVector<OpFoldResult> bounds{pieces.toFoldResult(b)};
  Block &body = scope->getRegion(0).front();
  auto end = loop ? loop.getTerminator()->getIterator() : body.end();
  if (loop)
    llvm::append_range(bounds, loop.getMixedUpperBound());
  auto wider = scf::ForallOp::create(b, bounds, ValueRange(), std::nullopt);
  wider.getBody()->getOperations().splice(wider.getBody()->begin(), body.getOperations(),
                                          body.begin(), end);
  if (loop) {
    for (auto [old, index] :
         llvm::zip_equal(body.getArguments(), wider.getBody()->getArguments().drop_front()))
      old.replaceAllUsesWith(index);
    wider->moveBefore(loop);
    loop.erase();
  } else {
    wider->moveBefore(&body, body.end());
  }

  Index piece(b, wider.getInductionVar(0));
  wider.walk([&](Operation *op) {
    if (auto sweep = dyn_cast<linalg::GenericOp>(op))
      return cutSweep(b, sweep, piece);
    b.setInsertionPoint(op);
    if (isa<memref::StoreOp>(op))
      guardWith(b, equal(piece, 0), op);
  });
}

} // namespace sluice
