#include "Rows/RowLowering.h"

using namespace mlir;

namespace sluice {
namespace {

/// How many of a row's columns `j` have `j - row < diagonal`.
Index columnsBefore(Index row, Index diagonal, Index width) {
  return clamp(row + diagonal, 0, width);
}

/// A diagonal may be any 64-bit number.
Index tamed(Index diagonal) { return clamp(diagonal, -sizeLimit, sizeLimit); }

template <typename Op>
struct TriangleLowering : RowLowering<TriangleLowering<Op>, Op> {
  using Base = RowLowering<TriangleLowering<Op>, Op>;
  using Base::Base, Base::op, Base::rows, Base::b, Base::width;

  static RowCost cost(Op) { return RowCost::PerRow; }
  static RowAccess access(Op, OpOperand &operand) { return sameRowAccess(operand.get()); }

  bool comesInSpans() { return true; }

  void emitSpans(ArrayRef<Index> position, SpanSink sink) {
    constexpr bool keepsLeft = std::is_same_v<Op, TrilOp>;
    Index diagonal = tamed(rows.indexOf(op.getMixedDiagonal()));
    Index split = columnsBefore(position.back(), diagonal + (keepsLeft ? 1 : 0), width());
    Row input = rows.row(op.getInput(), position);
    Row zeros = Row::splat(b, width(), emitZero(b, elementTypeOf(op)));
    sink(0, split, keepsLeft ? input : zeros);
    sink(split, width() - split, keepsLeft ? zeros : input);
  }
};

struct CausalSoftmaxLowering : RowLowering<CausalSoftmaxLowering, CausalSoftmaxOp> {
  using RowLowering::RowLowering;

  static RowCost cost(Op) { return RowCost::PerRow; }
  static RowAccess access(Op, OpOperand &operand) { return sameRowAccess(operand.get()); }

  bool comesInSpans() { return true; }

  void emitSpans(ArrayRef<Index> position, SpanSink sink) {
    Type type = elementTypeOf(op), wide = accumulationType(type);
    Index diagonal = op.getDiagonal() ? tamed(rows.indexOf(op.getDiagonal()))
                                      : width() - rows.shapeOf(op)[position.size() - 1];
    Index visible = columnsBefore(position.back(), diagonal + 1, width());
    Row x = rows.keep(rows.row(op.getInput(), position), type, visible);
    Real largest = reduceColumns(b, visible, Real::constant(b, wide, -infinity),
                                 [&](Index column, ArrayRef<Real> so) {
                                   return Reals{maximum(so[0], Real::widened(b, x.at(column)))};
                                 })[0];
    Row computed(b, width(),
                 [&](Index column) { return exp(Real::widened(b, x.at(column)) - largest); });
    Row powers = rows.keep(computed, wide, visible);
    Real share = 1 / sumColumns(b, visible, wide, [&](Index column, Real total) {
                   return total + Real(b, powers.at(column));
                 });
    sink(0, visible, {b, width(), [&b = b, powers, share, type](Index column) {
                        return (Real(b, powers.at(column)) * share).to(type);
                      }});
    sink(visible, width() - visible, Row::splat(b, width(), emitZero(b, type)));
  }
};

} // namespace

void registerMaskRows(DialectRegistry &registry) {
  attachRowLowerings<SluiceDialect, TriangleLowering<TrilOp>, TriangleLowering<TriuOp>,
                     CausalSoftmaxLowering>(registry);
}

} // namespace sluice
