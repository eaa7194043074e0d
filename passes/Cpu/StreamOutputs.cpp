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

/// What each row of `output` must be a multiple of. Half a line will do if the next row completes
/// it.
int64_t findAlignment(OutputOp output) {
  int64_t width = output.getType().getShape().back();
  bool isHalved = ShapedType::isStatic(width) && rankOf(output) > 1 &&
                  width * elementBytes(elementTypeOf(output)) % cacheLineBytes != 0;
  return isHalved ? cacheLineBytes / 2 : cacheLineBytes;
}

/// True if `output` is large, and its rows make up whole cache lines. A line that is only partly
/// streamed costs far more than an ordinary store.
Condition emitIsStreamable(Emitter &b, OutputOp output, int64_t leastBytes) {
  Index size = elementBytes(elementTypeOf(output));
  Indices extents = toIndices(b, sizesOf(output));
  int64_t alignment = findAlignment(output);
  auto isAligned = [&](Index bytes) { return equal(bytes % alignment, 0); };
  Condition streamable =
      isAligned(extents.back() * size) & (saturatingProduct(extents) >= leastBytes / size);
  if (streamable.is(false))
    return false;
  streamable =
      streamable &
      isAligned({b, memref::ExtractAlignedPointerAsIndexOp::create(b, output).getResult()});
  Indices strides =
      toIndices(b, memref::ExtractStridedMetadataOp::create(b, output).getStrides().drop_back());
  for (Index stride : strides)
    streamable = streamable & isAligned(stride * size);
  return alignment == cacheLineBytes ? streamable
                                     : streamable & equal(strides.back(), extents.back());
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
      b, streamable,
      [&] {
        b.clone(*sweep)->setAttr(streamingAttrName, b.getI64IntegerAttr(findAlignment(output)));
      },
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
