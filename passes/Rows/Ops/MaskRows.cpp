#include "Rows/RowLowering.h"

using namespace mlir;

namespace sluice {
namespace {

template <typename Op>
struct TriangleLowering : RowLowering<TriangleLowering<Op>, Op> {
  using Base = RowLowering<TriangleLowering<Op>, Op>;
  using Base::Base, Base::op, Base::rows, Base::b, Base::width;

  static RowCost cost(Op) { return RowCost::PerRow; }
  static RowAccess access(Op, OpOperand &operand) { return sameRowAccess(operand.get()); }

  bool comesInSpans() { return true; }

  void emitSpans(ArrayRef<Index> position, SpanSink sink) {
    constexpr bool keepsLeft = std::is_same_v<Op, TrilOp>;
    // Clamped first, since the diagonal may be any 64-bit number.
    Index diagonal = clamp(rows.indexOf(op.getMixedDiagonal()), -sizeLimit, sizeLimit);
    Index split = clamp(position.back() + (diagonal + (keepsLeft ? 1 : 0)), 0, width());
    Row input = rows.row(op.getInput(), position);
    Row zeros = Row::splat(b, width(), emitZero(b, elementTypeOf(op)));
    sink(0, split, keepsLeft ? input : zeros);
    sink(split, width() - split, keepsLeft ? zeros : input);
  }
};

} // namespace

void registerMaskRows(DialectRegistry &registry) {
  attachRowLowerings<SluiceDialect, TriangleLowering<TrilOp>, TriangleLowering<TriuOp>>(registry);
}

} // namespace sluice
