#include "Cpu/Buffers.h"
#include "Passes.h"
#include "Vector/Lanes.h"
#include "Llvm/Frame.h"

using namespace mlir;

namespace sluice {
#define GEN_PASS_DEF_CPURECUTROWSPASS
#include "Passes.h.inc"

namespace {

/// Long enough to hide the start of a sweep, and short enough for threads to share a row.
constexpr int64_t pieceColumns = 16 << 10;
/// Beside a longer row, its tail costs nothing.
constexpr int64_t maxShortRowBytes = 1024;

/// Has `sweep` walk `length` columns from the places that `placeOf` gives for its operands.
void redirect(Emitter &b, linalg::GenericOp sweep, Index length,
              function_ref<Place(Value operand)> placeOf) {
  b.setInsertionPoint(sweep);
  for (OpOperand &operand : sweep->getOpOperands()) {
    Place place = placeOf(operand.get());
    operand.set(emitSpanView(b, place.buffer, toIndices(b, place.position), place.column, length));
  }
}

Value emitDenseView(Emitter &b, Value buffer, ArrayRef<Index> extents) {
  auto folded = [&](ArrayRef<Index> all) {
    return llvm::map_to_vector(all, [&](Index each) { return each.toFoldResult(b); });
  };
  return memref::ReinterpretCastOp::create(
      b, MemRefType::get(staticShape(extents), elementTypeOf(buffer)), buffer, b.getIndexAttr(0),
      folded(extents), folded(denseStrides(extents)));
}

/// The width of the rows, if each step only maps its own row of some buffers to that of others.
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

/// The same loop over pieces of all the elements, and whether its buffers allow that.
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

void joinShortRows(KernelOp kernel, scf::ForallOp loop) {
  Emitter b(loop.getLoc(), loop);
  std::optional<Index> width = findElementwiseWidth(b, loop);
  if (!width)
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

/// True if no column of a step depends on another, and repeating all but its stores does no harm.
bool hasIndependentColumns(Operation *scope, int64_t loopRank) {
  Footprint footprint(scope);
  if (!footprint.isOneWay() || !llvm::all_of(footprint.writes, isOwnBuffer))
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

/// The pieces are the outer loop, so the first of them meets every failed check in order.
void splitLongRows(KernelOp kernel, scf::ForallOp loop) {
  Operation *scope = loop ? loop.getOperation() : kernel;
  // The last axis of a buffer with no more axes than the loop is shared out already.
  int64_t loopRank = loop ? loop.getRank() : 0;
  if (!hasIndependentColumns(scope, loopRank))
    return;
  Emitter b(kernel.getLoc(), kernel);
  Index width = 0;
  for (Value buffer : Footprint(scope).writes)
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

/// A temporary with one value for each row, such as a norm, is read as the row that it is in
/// memory.
void readColumnAsRow(memref::LoadOp read) {
  auto temporary = read.getMemRef().getDefiningOp<memref::AllocOp>();
  if (!temporary || rankOf(temporary) < 2 || temporary.getType().getShape().back() != 1 ||
      !read->getParentOfType<linalg::GenericOp>())
    return;
  auto b = Emitter::atBlockBegin(read.getLoc(), read->getParentOfType<KernelOp>().getBody());
  Indices extents = emitExtents(b, temporary);
  extents.pop_back();
  read.getMemrefMutable().assign(emitDenseView(b, temporary, extents));
  read.getIndicesMutable().erase(extents.size());
}

struct CpuRecutRowsPass : impl::CpuRecutRowsPassBase<CpuRecutRowsPass> {
  void runOnOperation() override {
    for (auto kernel : llvm::to_vector(getOperation().getOps<KernelOp>())) {
      if (kernel.getSerial() || kernel.getPools())
        continue;
      kernel.walk(readColumnAsRow);
      auto loops = kernel.getOps<scf::ForallOp>();
      scf::ForallOp loop = loops.empty() ? nullptr : *loops.begin();
      if (loop)
        joinShortRows(kernel, loop);
      splitLongRows(kernel, loop);
    }
  }
};

} // namespace
} // namespace sluice
