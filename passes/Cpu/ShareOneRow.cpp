#include "Cpu/Recut.h"
#include "Rows/Sweep.h"
#include "Support/GraphShapes.h"
#include "Vector/Totals.h"

using namespace mlir;

namespace sluice {
namespace {

/// A shorter row is done before the launches of all its kernels would be.
constexpr int64_t minSharedColumns = 128 << 10;

bool isRepeatable(Operation *op) { return op->getNumRegions() == 0 && isMemoryEffectFree(op); }

/// The length of a sweep that threads can share, if that is known at launch and may be huge.
std::optional<Index> findSharedLength(Emitter &b, KernelOp kernel, Operation *op) {
  auto sweep = dyn_cast<linalg::GenericOp>(op);
  if (!sweep || !LaneAnalysis::run(sweep, {.gaps = true}) || !Totals::of(sweep))
    return std::nullopt;
  auto isRow = [](Value operand) { return rankOf(operand) == 1; };
  Operation *view = (*llvm::find_if(sweep.getOperands(), isRow)).getDefiningOp();
  Index length = sweep.getStaticLoopRanges().front();
  if (length.is(ShapedType::kDynamic)) {
    if (!isa_and_present<memref::SubViewOp, memref::AllocaOp>(view))
      return std::nullopt;
    Value size = isa<memref::AllocaOp>(view) ? view->getOperand(0)
                                             : cast<memref::SubViewOp>(view).getSizes().back();
    if (kernel.getRegion().isAncestor(size.getParentRegion()))
      return std::nullopt;
    length = {b, size};
  }
  return (length < minSharedColumns).is(true) ? std::nullopt : std::optional(length);
}

/// Copies the code of one row into a series of kernels. Scratch becomes temporaries, and so does
/// each value that a later kernel cannot compute again.
class Series {
public:
  Series(KernelOp original, Condition isShared)
      : original(original), outside(original.getLoc(), original), b(outside), isShared(isShared),
        sweepBytes(select(isShared, {outside, original.getBytes()}, 0)),
        once(select(isShared, 1, 0)) {}

  void add(Operation *op) {
    if (isRepeatable(op))
      return;
    if (auto scratch = dyn_cast<memref::AllocaOp>(op)) {
      if (!scratch.getType().hasStaticShape())
        open = nullptr;
      Values sizes;
      for (Value size : scratch.getDynamicSizes())
        sizes.push_back(select(isShared, {outside, size}, 0).toValue(outside));
      temporaries.map(scratch, allocate(scratch.getType(), sizes));
      return;
    }
    std::optional<Index> length = findSharedLength(outside, original, op);
    if (!length)
      return addToScalarKernel(op);
    auto sweep = cast<linalg::GenericOp>(op);
    if (sweep.getNumReductionLoops() > 0)
      return addReduction(sweep, *length);
    Index piece = startKernel(sweepBytes, divideCeil(*length, pieceColumns));
    cutSweep(b, cast<linalg::GenericOp>(copy(sweep)), piece, pieceColumns);
    open = nullptr;
  }

private:
  /// It comes before the kernel that is being filled, which may use it.
  Value allocate(MemRefType type, ValueRange sizes = {}) {
    OpBuilder::InsertionGuard guard(outside);
    if (open)
      outside.setInsertionPoint(open);
    return memref::AllocOp::create(outside, type, sizes);
  }

  /// Gives the step of its loop. The runtime runs no step of a kernel that moves 0 bytes.
  Index startKernel(Index bytes, Index steps) {
    Values sizes = toValues(outside, {bytes, steps});
    open = cast<KernelOp>(outside.cloneWithoutRegions(*original));
    open.getBytesMutable().assign(sizes[0]);
    b.createBlock(&open.getRegion());
    auto loop = scf::ForallOp::create(b, {OpFoldResult(sizes[1])}, ValueRange(), std::nullopt);
    b.setInsertionPointToStart(loop.getBody());
    local.clear();
    return {b, loop.getInductionVar(0)};
  }

  Value resolve(Value value) {
    if (!original.getRegion().isAncestor(value.getParentRegion()))
      return value;
    if (local.contains(value))
      return local.lookup(value);
    if (Value buffer = temporaries.lookupOrNull(value))
      local.map(value, isa<MemRefType>(value.getType())
                           ? buffer
                           : StoredRow{buffer, {}, value.getType()}.load(b, 0));
    else if (isa<BlockArgument>(value))
      local.map(value, Index(0).toValue(b));
    else
      copy(value.getDefiningOp());
    return local.lookup(value);
  }

  Operation *copy(Operation *op) {
    for (Value value : readBy(op))
      resolve(value);
    return b.clone(*op, local);
  }

  void addToScalarKernel(Operation *op) {
    if (!open)
      startKernel(once, once);
    for (auto [result, own] : llvm::zip(op->getResults(), copy(op)->getResults())) {
      Value buffer = allocate(MemRefType::get({}, storageType(own.getType())));
      StoredRow{buffer, {}, own.getType()}.store(b, 0, own);
      temporaries.map(result, buffer);
    }
  }

  /// A sweep of one chunk gives that chunk's own total, so the bits are those of the whole sweep.
  void addReduction(linalg::GenericOp sweep, Index length) {
    open = nullptr;
    Totals totals = *Totals::of(sweep);
    Value chunks = divideCeil(length, Totals::chunkColumns).toValue(outside);
    Values partials;
    for (Value total : sweep.getOutputs())
      partials.push_back(
          allocate(MemRefType::get(ShapedType::kDynamic, elementTypeOf(total)), chunks));

    Index chunk = startKernel(sweepBytes, {outside, chunks});
    for (auto [number, total] : llvm::enumerate(sweep.getOutputs())) {
      Buffer own = allocateScratchBlock(b, {}, elementTypeOf(total));
      own.store({}, totals.emitIdentity(b, number, elementTypeOf(total)));
      local.map(total, own.value());
    }
    auto part = cast<linalg::GenericOp>(copy(sweep));
    for (auto [own, all] : llvm::zip_equal(part.getOutputs(), partials))
      Buffer(b, all).store(chunk, Buffer(b, own).loadReal({}));
    cutSweep(b, part, chunk, Totals::chunkColumns);

    startKernel(once, once);
    Values destinations =
        llvm::map_to_vector<6>(sweep.getOutputs(), [&](Value total) { return resolve(total); });
    totals.emitChunks(b, {b, length.toFoldResult(b)}, destinations, [&](Index first) {
      Index number = first / Totals::chunkColumns;
      return llvm::map_to_vector<6>(
          partials, [&](Value all) -> Value { return Buffer(b, all).loadReal(number); });
    });
  }

  KernelOp original, open;
  /// They emit before the original kernel, and at the end of the open one.
  Emitter outside, b;
  Condition isShared;
  Index sweepBytes, once;
  IRMapping temporaries, local;
};

} // namespace

void shareOneRow(KernelOp kernel, scf::ForallOp loop) {
  SmallVector<Operation *> ops;
  for (Operation &op : *kernel.getBody())
    if (&op != loop)
      ops.push_back(&op);
  if (loop)
    llvm::append_range(ops, llvm::make_pointer_range(loop.getBody()->without_terminator()));
  auto givesNoScalar = [](Operation *op) {
    return !isRepeatable(op) && !isa<memref::AllocaOp>(op) &&
           llvm::any_of(op->getResultTypes(), llvm::IsaPred<ShapedType>);
  };
  Emitter b(kernel.getLoc(), kernel);
  std::optional<Index> length;
  for (Operation *op : ops)
    if (auto sweep = dyn_cast<linalg::GenericOp>(op);
        !length && sweep && sweep.getNumReductionLoops())
      length = findSharedLength(b, kernel, op);
  // The series doubles the code, which an open width among many axes is unlikely to repay.
  if (!length || llvm::any_of(ops, givesNoScalar) ||
      (loop && loop.getRank() > 1 && !length->constant()))
    return;
  Index rows = loop ? saturatingProduct(toIndices(b, loop.getMixedUpperBound())) : 1;
  if (equal(rows, 1).is(false))
    return;
  Index threads(b, ThreadsOp::create(b).getResult());
  Condition isShared = equal(rows, 1) & (*length >= minSharedColumns) & (threads > 1);
  Series series(kernel, isShared);
  for (Operation *op : ops)
    series.add(op);
  kernel.getBytesMutable().assign(select(isShared, 0, {b, kernel.getBytes()}).toValue(b));
  if (loop)
    return;
  Value isAlone = (!isShared).toValue(b);
  b.setInsertionPointToStart(kernel.getBody());
  auto guard = scf::IfOp::create(b, isAlone, /*withElseRegion=*/false);
  for (Operation *op : ops)
    op->moveBefore(guard.thenYield());
}

} // namespace sluice
