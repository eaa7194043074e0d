#include "Prepare/Destinations.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;

namespace sluice {

void dropUnreadDestinations(Emitter &b, linalg::GenericOp op,
                            function_ref<Indices(Value)> shapeOf) {
  b.setInsertionPoint(op);
  b.setLoc(op.getLoc());
  for (OpOperand &destination : op.getDpsInitsMutable()) {
    // A reduction over nothing gives its initial value, whether or not the body reads it.
    if (op.payloadUsesValueFromOperand(&destination) ||
        !op.getMatchingIndexingMap(&destination).isPermutation())
      continue;
    auto type = cast<RankedTensorType>(destination.get().getType());
    Values sizes;
    for (auto [extent, written] : llvm::zip(shapeOf(destination.get()), type.getShape()))
      if (ShapedType::isDynamic(written))
        sizes.push_back(extent.toValue(b));
    destination.set(tensor::EmptyOp::create(b, type, sizes));
  }
}

} // namespace sluice
