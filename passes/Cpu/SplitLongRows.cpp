#include "Cpu/Buffers.h"
#include "Cpu/Recut.h"
#include "Support/Declined.h"
#include "Vector/Footprint.h"
#include "Vector/Lanes.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"

using namespace mlir;

namespace sluice {
namespace {

/// True if the rows can be cut into pieces: no column depends on another, and the code around the
/// sweeps, apart from its stores, can safely run again for each piece.
bool hasIndependentColumns(Operation *scope, const Footprint &footprint, int64_t loopRank) {
  if (!footprint.isRepeatable() || !llvm::all_of(footprint.writes, isResultOrTemporary))
    return false;
  WalkResult search = scope->walk([&](Operation *op) {
    bool isStore = isa<linalg::GenericOp, memref::StoreOp>(op);
    // A check in a kernel without a loop must always run. Inside the new loop, it would be skipped
    // when there are no rows.
    bool isRefused = isa<CountBadIdsOp>(op) || (isa<RequireOp>(op) && isa<KernelOp>(scope)) ||
                     (isStore && op->getParentOfType<scf::ForOp>());
    if (auto sweep = dyn_cast<linalg::GenericOp>(op))
      isRefused |= !LaneAnalysis::run(sweep, {.gaps = true}) ||
                   rankOf(rootOf(sweep.getOutputs()[0])) <= loopRank;
    return isRefused ? WalkResult::interrupt() : WalkResult::advance();
  });
  return !search.wasInterrupted();
}

} // namespace

/// The pieces become the outermost loop. The first piece thus runs the checks of all rows in order,
/// and the same failure is reported as without the split.
void splitLongRows(KernelOp kernel, scf::ForallOp loop) {
  Operation *scope = loop ? loop.getOperation() : kernel;
  // If a buffer has no more axes than the loop, the loop already divides its last axis among the
  // threads.
  int64_t loopRank = loop ? loop.getRank() : 0;
  Footprint footprint(scope);
  if (!hasIndependentColumns(scope, footprint, loopRank))
    return logDeclined(kernel, "split-rows", "the columns of a row depend on each other");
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
      return cutSweep(b, sweep, piece, pieceColumns);
    b.setInsertionPoint(op);
    if (isa<memref::StoreOp>(op))
      guardWith(b, equal(piece, 0), op);
  });
}

} // namespace sluice
