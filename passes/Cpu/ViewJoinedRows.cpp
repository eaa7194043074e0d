#include "Cpu/Buffers.h"
#include "Passes.h"
#include "Rows/Sweep.h"
#include "Llvm/Frame.h"

using namespace mlir;

namespace sluice {
#define GEN_PASS_DEF_CPUVIEWJOINEDROWSPASS
#include "Passes.h.inc"

namespace {

/// Where the loop's first step reads, computed before the loop.
Place emitFirstRead(Emitter &b, scf::ForOp loop, linalg::GenericOp copy) {
  IRMapping first;
  first.map(loop.getInductionVar(), loop.getLowerBound());
  for (Operation &op : llvm::make_range(loop.getBody()->begin(), copy->getIterator()))
    b.clone(op, first);
  return Place::startOf(b, first.lookupOrDefault(copy.getInputs().front()));
}

void viewInPlace(scf::ForOp loop, int64_t axes) {
  auto sweeps = loop.getOps<linalg::GenericOp>();
  linalg::GenericOp copy = llvm::hasSingleElement(sweeps) ? *sweeps.begin() : nullptr;
  // Only a plain copy can become a view. Copying a bool also turns it into 0 or 1, so that copy
  // stays.
  if (!copy || copy.getNumDpsInputs() != 1 || copy.getBody()->getOperations().size() != 1)
    return;
  auto scratch = rootOf(copy.getOutputs().front()).getDefiningOp<memref::AllocaOp>();
  if (!scratch || rankOf(rootOf(copy.getInputs().front())) <= axes)
    return;

  Emitter b(loop.getLoc(), loop);
  Place source = emitFirstRead(b, loop, copy);
  Indices extents = emitExtents(b, source.buffer);
  Condition isDense = emitIsDense(b, source.buffer, ArrayRef(extents).take_back(axes + 1));
  Index address = select(isDense, emitAddress(b, source), emitAddress(b, {scratch, {}, 0}));
  Type pointer = LLVM::LLVMPointerType::get(b.getContext());
  Value joined =
      emitBuffer(b, scratch.getType(), LLVM::IntToPtrOp::create(b, pointer, toI64(b, address)),
                 Index(1), extentsOf(b, scratch.getType(), scratch.getDynamicSizes()));
  scratch.getResult().replaceUsesWithIf(joined, [&](OpOperand &use) {
    Operation *user = loop->getBlock()->findAncestorOpInBlock(*use.getOwner());
    return user && loop->isBeforeInBlock(user);
  });
  guardWith(b, !isDense, loop);
}

struct CpuViewJoinedRowsPass : impl::CpuViewJoinedRowsPassBase<CpuViewJoinedRowsPass> {
  void runOnOperation() override {
    getOperation().walk([](scf::ForOp loop) {
      if (auto axes = dyn_cast_if_present<IntegerAttr>(loop->removeAttr(joinedAxesAttrName)))
        viewInPlace(loop, axes.getInt());
    });
  }
};

} // namespace
} // namespace sluice
