#include "Rows/RowLowering.h"

using namespace mlir;

namespace sluice {
namespace {

/// How many of a row's columns `j` have `j - row < diagonal`.
Index columnsBefore(Index row, Index diagonal, Index width) {
  return clamp(row + diagonal, 0, width);
}

/// Clamps a diagonal, which may be any 64-bit number, so that adding to it cannot overflow.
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

template <typename Self, typename Op>
struct SoftmaxLowering : RowLowering<Self, Op> {
  using Base = RowLowering<Self, Op>;
  using Base::Base, Base::op, Base::rows, Base::b, Base::width;

  static RowCost cost(Op) { return RowCost::PerRow; }
  static RowAccess access(Op, OpOperand &operand) { return sameRowAccess(operand.get()); }

  bool comesInSpans() { return true; }

  Type wideType() const { return accumulationType(elementTypeOf(op)); }

  /// The visible columns of an operand, in memory.
  Row keepVisible(Value tensor, ArrayRef<Index> position, Index visible) const {
    return rows.keep(rows.row(tensor, position), elementTypeOf(tensor), visible);
  }

  void emitSpans(ArrayRef<Index> position, SpanSink sink) {
    Index diagonal = op.getDiagonal() ? tamed(rows.indexOf(op.getDiagonal()))
                                      : width() - rows.shapeOf(op)[position.size() - 1];
    Index visible = columnsBefore(position.back(), diagonal + 1, width());
    Row x = keepVisible(op.getInput(), position, visible);
    Real largest = reduceColumns(b, visible, Real::constant(b, wideType(), -infinity),
                                 [&](Index column, ArrayRef<Real> so) {
                                   return Reals{maximum(so[0], x.realAt(column))};
                                 })[0];
    Row computed(b, width(), [&](Index column) { return exp(x.realAt(column) - largest); });
    Row powers = rows.keep(computed, wideType(), visible);
    sink(0, visible, static_cast<Self *>(this)->fromPowers(powers, position, visible));
    sink(visible, width() - visible, Row::splat(b, width(), emitZero(b, elementTypeOf(op))));
  }
};

struct CausalSoftmaxLowering : SoftmaxLowering<CausalSoftmaxLowering, CausalSoftmaxOp> {
  using SoftmaxLowering::SoftmaxLowering;

  Row fromPowers(const Row &powers, ArrayRef<Index>, Index visible) const {
    Real share = 1 / sumColumns(b, visible, wideType(), [&](Index column, Real total) {
                   return total + powers.realAt(column);
                 });
    return {b, width(), [=, *this](Index column) {
              return (powers.realAt(column) * share).to(elementTypeOf(op));
            }};
  }
};

struct CausalSoftmaxGradLowering : SoftmaxLowering<CausalSoftmaxGradLowering, CausalSoftmaxGradOp> {
  using SoftmaxLowering::SoftmaxLowering;

  Row fromPowers(const Row &powers, ArrayRef<Index> position, Index visible) const {
    Row grad = keepVisible(op.getGrad(), position, visible);
    Real zero = Real::emptySum(b, wideType());
    Reals sums = reduceColumns(b, visible, {zero, zero}, [&](Index column, ArrayRef<Real> totals) {
      Real power = powers.realAt(column);
      return Reals{totals[0] + power, fma(power, grad.realAt(column), totals[1])};
    });
    Real share = 1 / sums[0], level = sums[1] * share;
    return {b, width(), [=](Index column) {
              Real y = powers.realAt(column) * share;
              return y * (grad.realAt(column) - level);
            }};
  }
};

} // namespace

void registerMaskRows(DialectRegistry &registry) {
  attachRowLowerings<SluiceDialect, TriangleLowering<TrilOp>, TriangleLowering<TriuOp>,
                     CausalSoftmaxLowering, CausalSoftmaxGradLowering>(registry);
}

} // namespace sluice
