#include "Vector/Place.h"

#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

using namespace mlir;

namespace sluice {

Place Place::startOf(Emitter &b, Value operand) {
  auto view = operand.getDefiningOp<memref::SubViewOp>();
  if (!view || !view.hasUnitStride() || !view.getSourceType().isLastDimUnitStride() ||
      !llvm::all_of(ArrayRef(view.getMixedSizes()).drop_back(), isOneInteger))
    return {operand, {}, 0};
  SmallVector<OpFoldResult> offsets = view.getMixedOffsets();
  Index column(b, offsets.pop_back_val());
  return {view.getSource(), getValueOrCreateConstantIndexOp(b, b.getLoc(), offsets), column};
}

Values Place::indices(Emitter &b) const {
  Values all = position;
  all.push_back(column.toValue(b));
  return all;
}

Value rootOf(Value view) {
  while (auto op = view.getDefiningOp<ViewLikeOpInterface>())
    view = op.getViewSource();
  return view;
}

OpFoldResult lengthOf(Emitter &b, linalg::GenericOp sweep) {
  auto isRow = [](Value operand) { return rankOf(operand) == 1; };
  return memref::getMixedSize(b, b.getLoc(), *llvm::find_if(sweep.getOperands(), isRow), 0);
}

} // namespace sluice
