#include "Rows/BlockTiles.h"

using namespace mlir;

namespace sluice {

/// For a length that is not known until launch.
constexpr int64_t usualColumns = 64;
/// The least that keeps each row aligned for the widest access.
constexpr int64_t rowGapBytes = 16;

void emitApart(Emitter &b, Index count, Index columns, function_ref<void(Index)> body) {
  emitFor(b, 0, count, [&](Index step) {
    // A loop of one step has been folded away.
    if (!step.constant())
      b.getInsertionBlock()->getParentOp()->setAttr(
          apartAttrName, b.getI64IntegerAttr(columns.constant().value_or(usualColumns)));
    body(step);
  });
}

Buffer allocateTile(Emitter &b, Index rows, int64_t columns, Type elementType) {
  return allocateScratchBlock(b, {rows, columns + rowGapBytes / elementBytes(elementType)},
                              elementType);
}

Value addNumbers(Emitter &b, Value lhs, Value rhs) {
  if (isa<FloatType>(lhs.getType()))
    return arith::AddFOp::create(b, lhs, rhs);
  return arith::AddIOp::create(b, lhs, rhs);
}

void TileProduct::emit(Emitter &b, function_ref<Value(Index, Index, Index, Value)> addTerm) const {
  emitApart(b, divideCeil(rows, rowsTogether), columns, [&](Index step) {
    SmallVector<StoredRow> own;
    for (int64_t number = 0; number < rowsTogether; ++number)
      own.push_back(target.row(step * rowsTogether + number));
    writeSpans(b, own, columns, [&](Index column) {
      Values zeros(own.size(), emitZero(b, elementTypeOf(target.value())));
      Values sums = emitFor(b, 0, depth, 1, zeros, [&](Index link, ValueRange before) {
        Values next;
        for (auto [row, sum] : llvm::zip_equal(own, before))
          next.push_back(addTerm(row.position[0], link, column, sum));
        return next;
      });
      for (auto [row, sum] : llvm::zip_equal(own, sums))
        sum = b.createOrFold<arith::SelectOp>(adds.toValue(b),
                                              addNumbers(b, row.load(b, column), sum), sum);
      return sums;
    });
  });
}

} // namespace sluice
