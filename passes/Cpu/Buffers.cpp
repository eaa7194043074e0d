#include "Cpu/Buffers.h"
#include "Cpu/SlowParts.h"
#include "Llvm/Elementary.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;

namespace sluice {

bool hasOneColumn(KernelOp kernel) {
  WalkResult search = kernel.walk([](Operation *op) {
    auto sweep = dyn_cast<linalg::GenericOp>(op);
    // LLVM would not vectorise a loop over rows that has inner loops or early exits.
    bool fits = sweep ? sweep.getStaticLoopRanges().front() == 1
                      : !isa<scf::ForOp, MultiplyBlockOp, RequireOp, TransposeBlockOp>(op);
    return fits ? WalkResult::advance() : WalkResult::interrupt();
  });
  return !search.wasInterrupted() && !kernel.getOps<scf::ForallOp>().empty();
}

bool isHeavy(linalg::GenericOp sweep) {
  // A function such as `tanh` becomes many instructions.
  constexpr int64_t maxLightWeight = 96, functionWeight = 16;
  int64_t weight = 0;
  for (Operation &op : *sweep.getBody())
    if (StringRef name = op.getName().getStringRef();
        isElementary(name) || hasSoundPolynomial(name))
      weight += functionWeight;
    else if (op.getNumResults() == 1 && isa<FloatType>(op.getResult(0).getType()))
      ++weight;
  return weight > maxLightWeight;
}

Index emitAddress(Emitter &b, const Place &place) {
  Index elements = place.column;
  if (!place.position.empty())
    for (auto [index, stride] : llvm::zip_first(place.position, emitStrides(b, place.buffer)))
      elements = elements + Index(b, index) * stride;
  Index start(b, memref::ExtractAlignedPointerAsIndexOp::create(b, place.buffer).getResult());
  return start + elements * elementBytes(elementTypeOf(place.buffer));
}

Indices emitExtents(Emitter &b, Value buffer) {
  if (auto output = buffer.getDefiningOp<OutputOp>())
    return toIndices(b, getMixedValues(output.getType().getShape(), output.getSizes(), b));
  return toIndices(b, memref::getMixedSizes(b, b.getLoc(), buffer));
}

Condition emitIsDense(Emitter &b, Value buffer, ArrayRef<Index> extents) {
  Indices strides = emitStrides(b, buffer);
  Condition isDense = true;
  Index expected = 1;
  for (auto [extent, stride] : llvm::zip_first(llvm::reverse(extents), llvm::reverse(strides))) {
    isDense = isDense & (equal(stride, expected) | equal(extent, 1));
    expected = expected * extent;
  }
  return isDense;
}

} // namespace sluice
