#include "Cpu/Buffers.h"
#include "Cpu/Recut.h"
#include "Passes.h"

using namespace mlir;

namespace sluice {
#define GEN_PASS_DEF_CPURECUTROWSPASS
#include "Passes.h.inc"

void redirect(Emitter &b, linalg::GenericOp sweep, Index length,
              function_ref<Place(Value operand)> placeOf) {
  b.setInsertionPoint(sweep);
  for (OpOperand &operand : sweep->getOpOperands()) {
    if (rankOf(operand.get()) == 0)
      continue;
    Place place = placeOf(operand.get());
    operand.set(emitSpanView(b, place.buffer, toIndices(b, place.position), place.column, length));
  }
}

void cutSweep(Emitter &b, linalg::GenericOp sweep, Index piece, int64_t columns) {
  b.setInsertionPoint(sweep);
  Index length(b, lengthOf(b, sweep));
  if ((length <= columns).is(true))
    return guardWith(b, equal(piece, 0), sweep);
  Index first = min(piece * columns, length);
  redirect(b, sweep, min(length - first, columns),
           [&](Value view) { return Place::startOf(b, view) + first; });
  sweep.walk([&](linalg::IndexOp step) {
    b.setInsertionPointAfter(step);
    auto column = arith::AddIOp::create(b, step, first.toValue(b));
    step.getResult().replaceAllUsesExcept(column, column);
  });
}

Value emitDenseView(Emitter &b, Value buffer, ArrayRef<Index> extents) {
  auto folded = [&](ArrayRef<Index> all) {
    return llvm::map_to_vector(all, [&](Index each) { return each.toFoldResult(b); });
  };
  return memref::ReinterpretCastOp::create(
      b, MemRefType::get(staticShape(extents), elementTypeOf(buffer)), buffer, b.getIndexAttr(0),
      folded(extents), folded(denseStrides(extents)));
}

namespace {

/// Reads a temporary of shape `[..., N, 1]`, such as the norms of rows, as `[..., N]`. The memory
/// is the same, but a sweep along `N` then sees contiguous loads.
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
      shareOneRow(kernel, loop);
      if (loop)
        joinShortRows(kernel, loop);
      splitLongRows(kernel, loop);
    }
  }
};

} // namespace
} // namespace sluice
