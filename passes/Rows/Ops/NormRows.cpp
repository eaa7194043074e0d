#include "Rows/RowLowering.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;

namespace sluice {
namespace {

/// A norm over the last axis. `joinNormalizedAxes` turns the others into this.
template <typename Self, typename Op>
struct NormLowering : RowLowering<Self, Op> {
  using RowLowering<Self, Op>::RowLowering, RowLowering<Self, Op>::op, RowLowering<Self, Op>::rows,
      RowLowering<Self, Op>::b, RowLowering<Self, Op>::width;

  static RowCost cost(Op) { return RowCost::PerRow; }

  static RowAccess access(Op op, OpOperand &operand) {
    if (&operand == &op.getInputMutable())
      return sameRowAccess(operand.get());
    return {Reach::Repeated};
  }

  Type resultType() const { return elementTypeOf(op.getInput()); }
  Type wideType() const { return accumulationType(resultType()); }
  Value widen(Value value) const { return convertFloat(b, value, wideType()); }
  Value subtract(Value lhs, Value rhs) const { return arith::SubFOp::create(b, lhs, rhs); }

  /// The division is the same for every row, and so leaves the row's critical path.
  Value inverseWidth() const {
    Value count = indexToFloat(b, width(), wideType());
    return arith::DivFOp::create(b, emitFloat(b, wideType(), 1), count);
  }

  /// The mean of `(x - centre)^2`, or of `x^2` with no centre.
  Value meanSquare(const Row &x, Value centre) const {
    Value sum = reduceRow(b, x, wideType(), [&](Value total, Value element) -> Value {
      Value deviation = centre ? subtract(widen(element), centre) : widen(element);
      return math::FmaOp::create(b, deviation, deviation, total);
    });
    return arith::MulFOp::create(b, sum, inverseWidth());
  }

  Value inverseRoot(Value variance) const {
    Value sum = arith::AddFOp::create(b, variance, emitFloat(b, wideType(), op.getEps()));
    Value root = math::SqrtOp::create(b, sum);
    return arith::DivFOp::create(b, emitFloat(b, wideType(), 1), root);
  }

  Row parameterRow(Value parameter) const { return parameter ? rows.row(parameter, {}) : Row(); }

  Value applyAffine(Value value, const Row &scale, const Row &bias, Index column) const {
    Value factor = scale ? widen(scale.at(column)) : nullptr;
    Value offset = bias ? widen(bias.at(column)) : nullptr;
    if (factor && offset)
      value = math::FmaOp::create(b, value, factor, offset);
    else if (factor)
      value = arith::MulFOp::create(b, value, factor);
    else if (offset)
      value = arith::AddFOp::create(b, value, offset);
    return convertFloat(b, value, resultType());
  }

  Rows withStatistics(const Row &result, ValueRange statistics) const {
    Rows all{result};
    if (op.getStatistics())
      for (Value value : statistics)
        all.push_back(Row::splat(b, 1, value));
    return all;
  }
};

struct LayerNormLowering : NormLowering<LayerNormLowering, LayerNormOp> {
  using NormLowering::NormLowering;

  /// `rounded + residual`, to about twice the precision of either.
  struct Mean {
    Value rounded, residual;
  };

  /// Sums the distances from the first element, which are small even if the mean is large.
  Mean findMean(const Row &x) const {
    Value first = emitIf(
        b, width() > 0, [&] { return Values{widen(x.at(0))}; },
        [&] { return Values{emitZero(b, wideType())}; })[0];
    Value share = inverseWidth();
    // A multiply-add, since the subtraction already keeps the adders busy.
    Value shift = reduceRow(b, x, wideType(), [&](Value total, Value element) -> Value {
      return math::FmaOp::create(b, subtract(widen(element), first), share, total);
    });
    Value rounded = arith::AddFOp::create(b, first, shift);
    return {rounded, subtract(shift, subtract(rounded, first))};
  }

  Rows emitRows(ArrayRef<Index> position) {
    Row x = rows.keptRow(op.getInput(), position);
    Mean mean = findMean(x);
    // No element is nearer to the mean than its rounded value is, so this loses at most one bit.
    Value negatedResidual = arith::NegFOp::create(b, mean.residual);
    Value variance =
        math::FmaOp::create(b, negatedResidual, mean.residual, meanSquare(x, mean.rounded));
    variance = math::AbsFOp::create(b, variance);
    Value rstd = inverseRoot(variance);
    Value correction = arith::MulFOp::create(b, negatedResidual, rstd);

    Row scale = parameterRow(op.getScale()), bias = parameterRow(op.getBias());
    Row result(b, width(), [=, *this](Index column) {
      Value centred = subtract(widen(x.at(column)), mean.rounded);
      return applyAffine(math::FmaOp::create(b, centred, rstd, correction), scale, bias, column);
    });
    return withStatistics(result, {mean.rounded, op.getVariance() ? variance : rstd});
  }
};

struct RmsNormLowering : NormLowering<RmsNormLowering, RmsNormOp> {
  using NormLowering::NormLowering;

  Rows emitRows(ArrayRef<Index> position) {
    Row x = rows.keptRow(op.getInput(), position);
    Value rstd = inverseRoot(meanSquare(x, /*centre=*/nullptr));
    Row scale = parameterRow(op.getScale());
    Row result(b, width(), [=, *this](Index column) {
      Value value = arith::MulFOp::create(b, widen(x.at(column)), rstd);
      if (op.getCastBeforeScale())
        value = widen(convertFloat(b, value, resultType()));
      return applyAffine(value, scale, Row(), column);
    });
    return withStatistics(result, rstd);
  }
};

/// Each axis before `first` alone, and the rest as one.
SmallVector<ReassociationIndices> joinAxesFrom(int64_t first, int64_t rank) {
  SmallVector<ReassociationIndices> groups(first + 1);
  for (int64_t axis = 0; axis < rank; ++axis)
    groups[std::min(axis, first)].push_back(axis);
  return groups;
}

/// Turns a norm over several axes into one over the last. The reshapes fuse with it.
template <typename Op>
LogicalResult joinNormalizedAxes(Op op, PatternRewriter &rewriter) {
  Value input = op.getInput();
  int64_t rank = rankOf(input), axis = fromEndIfNegative(op.getAxis(), rank);
  if (axis == rank - 1)
    return rewriter.notifyMatchFailure(op, "the row is already the last axis");
  Emitter b(op.getLoc(), rewriter);
  Values operands = op->getOperands();
  for (auto [number, operand] : llvm::enumerate(operands))
    if (rankOf(operand) > 1)
      operand = tensor::CollapseShapeOp::create(
          b, operand, joinAxesFrom(number == 0 ? axis : 0, rankOf(operand)));

  typename Op::Properties properties = op.getProperties();
  properties.axis = nullptr;
  SmallVector<Type> types(op->getResultTypes());
  types[0] = operands[0].getType();
  Values results = Op::create(b, types, operands, properties)->getResults();
  results[0] =
      tensor::ExpandShapeOp::create(b, input.getType(), results[0], joinAxesFrom(axis, rank),
                                    tensor::getMixedSizes(b, b.getLoc(), input));
  results[0] = b.createOrFold<tensor::CastOp>(op.getResult().getType(), results[0]);
  rewriter.replaceOp(op, results);
  return success();
}

} // namespace

void registerNormRows(DialectRegistry &registry) {
  attachRowLowerings<SluiceDialect, LayerNormLowering, RmsNormLowering>(registry);
}

void populateNormDecompositions(RewritePatternSet &patterns) {
  patterns.add(joinNormalizedAxes<LayerNormOp>).add(joinNormalizedAxes<RmsNormOp>);
}

} // namespace sluice
