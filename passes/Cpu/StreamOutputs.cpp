#include "Passes.h"
#include "Vector/Widen.h"

using namespace mlir;

namespace sluice {
#define GEN_PASS_DEF_CPUSTREAMOUTPUTSPASS
#include "Passes.h.inc"

namespace {

SmallVector<OpFoldResult> sizesOf(OutputOp output) {
  return getMixedValues(output.getType().getShape(), output.getSizes(), output.getContext());
}

/// The sweep that writes whole rows of `output`, if nothing else touches it.
linalg::GenericOp findSoleWriter(OutputOp output) {
  auto view = output->hasOneUse() ? dyn_cast<memref::SubViewOp>(*output->user_begin()) : nullptr;
  if (!view || !view->hasOneUse() || !isZeroInteger(view.getMixedOffsets().back()))
    return nullptr;
  if (!isEqualConstantIntOrValue(view.getMixedSizes().back(), sizesOf(output).back()))
    return nullptr;
  auto sweep = dyn_cast<linalg::GenericOp>(*view->user_begin());
  return sweep && sweep.getNumDpsInits() == 1 && sweep.isDpsInit(&*view->use_begin()) ? sweep
                                                                                      : nullptr;
}

/// True if `output` is large, and each of its rows is whole cache lines. A line that is only partly
/// streamed costs far more than an ordinary store.
Condition emitIsStreamable(Emitter &b, OutputOp output, int64_t leastBytes) {
  Index size = elementBytes(elementTypeOf(output));
  Indices extents = toIndices(b, sizesOf(output));
  auto isWholeLines = [](Index bytes) { return equal(bytes % cacheLineBytes, 0); };
  Condition streamable =
      isWholeLines(extents.back() * size) & (saturatingProduct(extents) >= leastBytes / size);
  if (streamable.is(false))
    return false;
  streamable =
      streamable &
      isWholeLines({b, memref::ExtractAlignedPointerAsIndexOp::create(b, output).getResult()});
  for (Value stride : memref::ExtractStridedMetadataOp::create(b, output).getStrides().drop_back())
    streamable = streamable & isWholeLines(Index(b, stride) * size);
  return streamable;
}

void streamOutput(OutputOp output) {
  linalg::GenericOp sweep = findSoleWriter(output);
  auto kernel = sweep ? sweep->getParentOfType<KernelOp>() : nullptr;
  auto schedule = kernel ? dyn_cast_if_present<CpuScheduleAttr>(kernel.getScheduleAttr()) : nullptr;
  // A gather spends its time on reading, and is the largest code to have twice.
  if (!schedule || !sweep.getOps<scf::ForOp>().empty())
    return;
  auto b = Emitter::atBlockBegin(sweep.getLoc(), kernel.getBody());
  Condition streamable = emitIsStreamable(b, output, schedule.getStreamingBytes());
  b.setInsertionPoint(sweep);
  emitBranches(
      b, streamable, [&] { b.clone(*sweep)->setAttr(streamingAttrName, b.getUnitAttr()); },
      [&] { b.clone(*sweep); });
  sweep.erase();
}

struct CpuStreamOutputsPass : impl::CpuStreamOutputsPassBase<CpuStreamOutputsPass> {
  void runOnOperation() override {
    llvm::for_each(getOperation().getOps<OutputOp>(), streamOutput);
  }
};

} // namespace
} // namespace sluice
