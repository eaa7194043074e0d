#include "Cpu/Buffers.h"
#include "Cpu/Marks.h"
#include "Passes.h"
#include "Support/Declined.h"
#include "Vector/Footprint.h"

using namespace mlir;

namespace sluice {
#define GEN_PASS_DEF_CPUSTREAMOUTPUTSPASS
#include "Passes.h.inc"

namespace {

/// The ends of a span that fill no whole cache line get ordinary stores. In a row shorter than
/// this, they cost more than streaming the rest saves.
constexpr int64_t minLongRowBytes = 1024;
/// Limits code size: a sweep that streams is emitted twice, with streaming and with ordinary
/// stores.
constexpr size_t maxStreamingSweeps = 6;
/// The longest row that `readBackFromScratch` copies, so that it stays on the stack and in the
/// first-level cache.
constexpr int64_t maxScratchRowBytes = 16 << 10;
/// The longest row for `bridgeSkippedColumns`. In longer ones the hardware's prefetcher picks up
/// the reads by itself.
constexpr int64_t maxBridgedRowBytes = 4096;

bool isWholeRow(linalg::GenericOp sweep, OutputOp output) {
  return sweep.getStaticLoopRanges().front() == output.getType().getShape().back();
}

/// The alignment that the sweep's destination needs for streaming stores, or 0 unless its length is
/// known to make up whole cache lines. A multiple of half a line will do if it writes whole rows,
/// since the next row completes the line.
int64_t findAlignment(linalg::GenericOp sweep, OutputOp output) {
  int64_t length = sweep.getStaticLoopRanges().front();
  if (ShapedType::isDynamic(length))
    return 0;
  int64_t bytes = length * elementBytes(elementTypeOf(output));
  if (bytes % cacheLineBytes == 0 && (bytes < minLongRowBytes || isWholeRow(sweep, output)))
    return cacheLineBytes;
  bool isHalved = bytes % (cacheLineBytes / 2) == 0 && bytes < minLongRowBytes;
  return isHalved && isWholeRow(sweep, output) && rankOf(output) > 1 ? cacheLineBytes / 2 : 0;
}

/// A line that is only partly streamed costs far more than an ordinary store.
Condition emitHasWholeLines(Emitter &b, linalg::GenericOp sweep, OutputOp output,
                            int64_t alignment) {
  Index address = emitAddress(b, Place::startOf(b, sweep.getOutputs().front()));
  Condition isAligned = equal(lowBits(b, address, alignment), 0);
  if (alignment == cacheLineBytes)
    return isAligned;
  return isAligned & emitIsDense(b, output, ArrayRef(emitExtents(b, output)).take_back(2));
}

/// A mask skips part of each row of its input, which stops the hardware's prefetcher. So the sweep
/// that fills those columns prefetches them: one unbroken run is faster than half as many bytes.
void bridgeSkippedColumns(Emitter &b, linalg::GenericOp fill, linalg::GenericOp copy) {
  if (fill.getNumDpsInputs() != 0 || copy.getNumDpsInputs() != 1)
    return;
  auto source = copy.getInputs().front().getDefiningOp<memref::SubViewOp>();
  auto target = copy.getOutputs().front().getDefiningOp<memref::SubViewOp>();
  if (!source || !target || !isa<BlockArgument>(source.getSource()) ||
      source.getMixedOffsets() != target.getMixedOffsets())
    return;
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPoint(fill);
  Place place = Place::startOf(b, fill.getOutputs().front());
  Index width = emitExtents(b, source.getSource()).back();
  Condition isShort = width <= maxBridgedRowBytes / elementBytes(elementTypeOf(source));
  b.setInsertionPointToStart(fill.getBody());
  Values index = (place + Index(b, linalg::IndexOp::create(b, 0).getResult())).indices(b);
  emitWhen(b, isShort, [&] { emitPrefetch(b, source.getSource(), index, CacheLevel::First); });
}

void streamOutput(OutputOp output, KernelOp kernel, int64_t leastBytes) {
  SmallVector<linalg::GenericOp> sweeps;
  kernel.walk([&](linalg::GenericOp sweep) {
    if (rootOf(sweep.getOutputs().front()) == output)
      sweeps.push_back(sweep);
  });
  if (sweeps.size() > maxStreamingSweeps)
    return logDeclined(kernel, "stream", "too many sweeps write the result");
  if (rankOf(output) == 0)
    return;
  auto b = Emitter::atBlockBegin(kernel.getLoc(), kernel.getBody());
  int64_t size = elementBytes(elementTypeOf(output));
  Indices extents = emitExtents(b, output);
  Condition isLarge = saturatingProduct(extents) >= leastBytes / size;
  if (isLarge.is(false))
    return;
  Condition hasLongRows = isLarge & (extents.back() >= minLongRowBytes / size);
  SmallVector<Operation *> replaced;
  for (linalg::GenericOp sweep : sweeps) {
    int64_t alignment = findAlignment(sweep, output), length = sweep.getStaticLoopRanges().front();
    // Without an alignment the sweep streams one cache line at a time, and a gather would walk its
    // whole bag again for each line.
    bool gathers = !sweep.getOps<scf::ForOp>().empty();
    if (isHeavy(sweep))
      continue;
    if (alignment == 0 &&
        (gathers || (ShapedType::isStatic(length) && length * size < 2 * cacheLineBytes)))
      continue;
    b.setInsertionPoint(sweep);
    bool isFlat = rankOf(Place::startOf(b, sweep.getOutputs().front()).buffer) == 1;
    Condition streams = alignment != 0 ? isLarge & emitHasWholeLines(b, sweep, output, alignment)
                        : isFlat       ? isLarge
                                       : hasLongRows;
    auto emitStreaming = [&] {
      auto copy = cast<linalg::GenericOp>(b.clone(*sweep));
      copy->setAttr(streamingAttrName, b.getI64IntegerAttr(alignment));
      if (sweeps.size() == 2)
        bridgeSkippedColumns(b, copy, sweeps[sweep == sweeps[0]]);
    };
    emitBranches(b, streams, emitStreaming, [&] { b.clone(*sweep); });
    replaced.push_back(sweep);
  }
  for (Operation *sweep : replaced)
    sweep->erase();
}

/// Where later sweeps read a row of a result back, its writer also fills a row of scratch for them.
/// The result is then free to bypass the cache.
bool readBackFromScratch(OutputOp output, int64_t leastBytes) {
  auto isWriter = [&](Operation *user) {
    auto sweep = dyn_cast<linalg::GenericOp>(user);
    return sweep && rootOf(sweep.getOutputs().front()) == output;
  };
  linalg::GenericOp writer;
  for (Operation *view : output->getUsers())
    for (Operation *user : llvm::make_filter_range(view->getUsers(), isWriter))
      if (std::exchange(writer, cast<linalg::GenericOp>(user)))
        return false;
  if (!writer || !isWholeRow(writer, output) || findAlignment(writer, output) == 0 ||
      Footprint(writer).reads.contains(output))
    return false;
  Value written = writer.getOutputs().front();
  auto own = written.getDefiningOp<memref::SubViewOp>();
  int64_t width = output.getType().getShape().back(), size = elementBytes(elementTypeOf(output));
  auto readsOwnRow = [&](Operation *user) {
    Operation *place = writer->getBlock()->findAncestorOpInBlock(*user);
    SmallVector<OpFoldResult> index;
    if (auto view = dyn_cast<memref::SubViewOp>(user))
      index = view.getMixedOffsets();
    else if (auto load = dyn_cast<memref::LoadOp>(user))
      index = getAsOpFoldResult(load.getIndices());
    return place && !index.empty() &&
           llvm::equal(ArrayRef(index).drop_back(), ArrayRef(own.getMixedOffsets()).drop_back(),
                       isEqualConstantIntOrValue);
  };
  if (!own || width * size > maxScratchRowBytes || !llvm::all_of(output->getUsers(), readsOwnRow) ||
      (output.getType().hasStaticShape() && output.getType().getNumElements() < leastBytes / size))
    return false;

  auto b = Emitter::atBlockBegin(writer.getLoc(), writer->getBlock());
  Value scratch = memref::AllocaOp::create(b, MemRefType::get(width, elementTypeOf(output)));
  for (Operation *user : llvm::to_vector(output->getUsers())) {
    b.setInsertionPoint(user);
    Value same;
    if (auto view = dyn_cast<memref::SubViewOp>(user))
      same = emitSpanView(b, scratch, {}, {b, view.getMixedOffsets().back()},
                          {b, view.getMixedSizes().back()});
    else
      same = memref::LoadOp::create(b, scratch, user->getOperands().back());
    user->getResult(0).replaceUsesWithIf(same,
                                         [&](OpOperand &use) { return use.getOwner() != writer; });
    if (user->use_empty())
      user->erase();
  }
  SmallVector<AffineMap> maps = writer.getIndexingMapsArray();
  maps.push_back(maps.back());
  writer.setIndexingMapsAttr(b.getAffineMapArrayAttr(maps));
  writer.getOutputsMutable().append(scratch);
  writer.getBody()->addArgument(elementTypeOf(output), writer.getLoc());
  Operation *yield = writer.getBody()->getTerminator();
  yield->insertOperands(1, yield->getOperand(0));
  return true;
}

struct CpuStreamOutputsPass : impl::CpuStreamOutputsPassBase<CpuStreamOutputsPass> {
  void runOnOperation() override {
    Footprint whole(getOperation());
    for (auto kernel : getOperation().getOps<KernelOp>()) {
      auto schedule = dyn_cast_if_present<CpuScheduleAttr>(kernel.getScheduleAttr());
      for (Value buffer : Footprint(kernel).writes) {
        auto output = buffer.getDefiningOp<OutputOp>();
        if (schedule && output &&
            (!whole.reads.contains(output) ||
             readBackFromScratch(output, schedule.getStreamingBytes())))
          streamOutput(output, kernel, schedule.getStreamingBytes());
      }
    }
  }
};

} // namespace
} // namespace sluice
