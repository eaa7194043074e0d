#include "Cpu/Buffers.h"
#include "Cpu/Recut.h"
#include "Support/Declined.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"

using namespace mlir;

namespace sluice {
namespace {

/// Longer rows are not joined: the columns left after their last whole vector cost next to nothing.
constexpr int64_t maxShortRowBytes = 1024;

/// The width of the rows, if the loop is purely elementwise: each iteration computes its own row of
/// some buffers from the same row of others.
std::optional<Index> findElementwiseWidth(Emitter &b, scf::ForallOp loop) {
  SmallVector<OpFoldResult> ownRow = getAsOpFoldResult(loop.getInductionVars());
  ownRow.push_back(b.getIndexAttr(0));
  std::optional<Index> width;
  auto isOwnRow = [&](Value operand) {
    auto view = operand.getDefiningOp<memref::SubViewOp>();
    if (!view || !llvm::equal(view.getMixedOffsets(), ownRow, isEqualConstantIntOrValue))
      return false;
    Index own(b, view.getMixedSizes().back());
    return loop.isDefinedOutsideOfLoop(view.getSource()) &&
           llvm::all_of(view.getSizes(), [&](Value x) { return loop.isDefinedOutsideOfLoop(x); }) &&
           own.sameAs(width.emplace(width.value_or(own)));
  };
  auto isArithmetic = [](Operation &op) {
    return isPure(&op) && op.getNumRegions() == 0 && !isa<linalg::IndexOp>(op);
  };
  for (Operation &op : loop.getBody()->without_terminator()) {
    auto sweep = dyn_cast<linalg::GenericOp>(op);
    if (sweep ? !llvm::all_of(sweep.getOperands(), isOwnRow) ||
                    !llvm::all_of(sweep.getBody()->without_terminator(), isArithmetic)
              : !isArithmetic(op) && !isa<memref::LoadOp>(op))
      return std::nullopt;
  }
  auto isViewOfSweep = [](Operation *user) {
    return isa<memref::SubViewOp>(user) &&
           llvm::all_of(user->getUsers(), llvm::IsaPred<linalg::GenericOp>);
  };
  for (Value index : loop.getInductionVars())
    if (!llvm::all_of(index.getUsers(), isViewOfSweep))
      return std::nullopt;
  return width;
}

/// Emits a second form of the loop, which takes each buffer as one long row cut into pieces. Also
/// returns the condition under which that form is valid: all buffers are dense.
std::pair<Condition, scf::ForallOp> emitFlatForm(scf::ForallOp loop, KernelOp kernel, Index width,
                                                 Emitter &b) {
  b.setInsertionPoint(kernel);
  Indices extents = toIndices(b, loop.getMixedUpperBound());
  extents.push_back(width);
  Index count = saturatingProduct(extents), pieces = divideCeil(count, pieceColumns);

  b.setInsertionPoint(loop);
  Condition isDense = true;
  DenseMap<Value, Value> flatBuffers;
  for (auto view : loop.getOps<memref::SubViewOp>()) {
    Value buffer = view.getSource(), &flat = flatBuffers[buffer];
    if (flat)
      continue;
    isDense = isDense & emitIsDense(b, buffer, extents);
    flat = emitDenseView(b, buffer, count);
  }

  auto flatLoop = scf::ForallOp::create(b, {pieces.toFoldResult(b)}, ValueRange(), std::nullopt);
  b.setInsertionPointToStart(flatLoop.getBody());
  Index first = Index(b, flatLoop.getInductionVar(0)) * pieceColumns;
  Index length = min(count - first, pieceColumns);
  IRMapping copies;
  for (Operation &op : loop.getBody()->without_terminator()) {
    b.setInsertionPoint(flatLoop.getTerminator());
    if (isa<memref::SubViewOp>(op))
      continue;
    if (auto sweep = dyn_cast<linalg::GenericOp>(b.clone(op, copies)))
      redirect(b, sweep, length, [&](Value view) {
        return Place{flatBuffers[view.getDefiningOp<memref::SubViewOp>().getSource()], {}, first};
      });
  }
  return {isDense, flatLoop};
}

} // namespace

void joinShortRows(KernelOp kernel, scf::ForallOp loop) {
  Emitter b(loop.getLoc(), loop);
  std::optional<Index> width = findElementwiseWidth(b, loop);
  if (!width)
    return logDeclined(kernel, "join-rows", "it is not elementwise on whole rows");
  if (llvm::any_of(loop.getOps<linalg::GenericOp>(), isHeavy))
    return;
  if (std::optional<int64_t> columns = width->constant()) {
    Value row = (*loop.getOps<linalg::GenericOp>().begin()).getOutputs().front();
    int64_t bytes = *columns * elementBytes(elementTypeOf(row));
    if (bytes > maxShortRowBytes || bytes % cacheLineBytes == 0)
      return;
  }
  auto [isDense, flatLoop] = emitFlatForm(loop, kernel, *width, b);
  b.setInsertionPointAfter(loop);
  auto choice = scf::IfOp::create(b, isDense.toValue(b), /*withElseRegion=*/true);
  flatLoop->moveBefore(choice.thenYield());
  loop->moveBefore(choice.elseYield());
}

} // namespace sluice
