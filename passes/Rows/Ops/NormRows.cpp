// Norms over the last axis, and their gradients.
#include "Rows/ColumnTotals.h"
#include "Rows/Moments.h"
#include "Rows/RowLowering.h"

using namespace mlir;

namespace sluice {
namespace {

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

  Type resultType() const { return elementTypeOf(op.getResult()); }
  Type wideType() const { return accumulationType(resultType()); }

  Real share() const { return shareOf(b, wideType(), width()); }

  Row parameterRow(Value parameter) const { return parameter ? rows.row(parameter, {}) : Row(); }

  Real applyAffine(Real value, const Row &scale, const Row &bias, Index column) const {
    if (scale && bias)
      value = fma(value, scale.realAt(column), bias.realAt(column));
    else if (scale)
      value = value * scale.realAt(column);
    else if (bias)
      value = value + bias.realAt(column);
    return value.to(resultType());
  }

  Rows withStatistics(const Row &result, ArrayRef<Real> statistics) const {
    Rows all{result};
    if (op.getStatistics())
      for (Real value : statistics)
        all.push_back(Row::splat(b, 1, value));
    return all;
  }
};

struct LayerNormLowering : NormLowering<LayerNormLowering, LayerNormOp> {
  using NormLowering::NormLowering;

  Rows emitRows(ArrayRef<Index> position) {
    Row x = rows.keptRow(op.getInput(), position);
    Moments moments = findMoments(b, x, wideType());
    Real variance = moments.spread * share();
    Real rstd = inverseRoot(variance, op.getEps()), correction = -moments.residual * rstd;
    Row scale = parameterRow(op.getScale()), bias = parameterRow(op.getBias());
    Row result(b, width(), [=, *this](Index column) {
      return applyAffine(fma(x.realAt(column) - moments.rounded, rstd, correction), scale, bias,
                         column);
    });
    return withStatistics(result, {moments.rounded, op.getVariance() ? variance : rstd});
  }
};

struct RmsNormLowering : NormLowering<RmsNormLowering, RmsNormOp> {
  using NormLowering::NormLowering;

  Rows emitRows(ArrayRef<Index> position) {
    Row x = rows.keptRow(op.getInput(), position);
    Real squares = sumColumns(b, width(), wideType(), [&](Index column, Real total) {
      return fma(x.realAt(column), x.realAt(column), total);
    });
    Real rstd = inverseRoot(squares * share(), op.getEps());
    Row scale = parameterRow(op.getScale());
    Row result(b, width(), [=, *this](Index column) {
      Real value = x.realAt(column) * rstd;
      if (op.getCastBeforeScale())
        value = value.to(resultType()).to(wideType());
      return applyAffine(value, scale, Row(), column);
    });
    return withStatistics(result, rstd);
  }
};

struct NormGradLowering : NormLowering<NormGradLowering, NormGradOp> {
  using NormLowering::NormLowering;

  static RowCost cost(Op op) { return op.getTotals().empty() ? RowCost::PerRow : RowCost::Leads; }

  static RowAccess access(Op op, OpOperand &operand) {
    return &operand == &op.getGradMutable() ? sameRowAccess(operand.get())
                                            : NormLowering::access(op, operand);
  }

  Moments measureFromZero(const Row &x, function_ref<Real(Index)> weightAt) const {
    Real zero = Real::emptySum(b, wideType());
    Reals sums = reduceColumns(b, width(), {zero, zero}, [&](Index column, ArrayRef<Real> totals) {
      Real value = x.realAt(column);
      return Reals{fma(value, value, totals[0]), fma(weightAt(column), value, totals[1])};
    });
    return {zero, zero, sums[0], zero, sums[1]};
  }

  /// The input's gradient, then this row's terms of the totals.
  Rows differentiate(ArrayRef<Index> position) const {
    Row x = rows.keptRow(op.getInput(), position), grad = rows.keptRow(op.getGrad(), position);
    Row scale = op.getScale() ? rows.keptRow(op.getScale(), {}) : Row();
    auto scaledAt = [=](Index column) {
      return scale ? grad.realAt(column) * scale.realAt(column) : grad.realAt(column);
    };
    bool isCentred = op.getCentred();
    Moments moments =
        isCentred ? findMoments(b, x, wideType(), scaledAt) : measureFromZero(x, scaledAt);
    auto deviationAt = [=](Index column) {
      return isCentred ? x.realAt(column) - moments.rounded : x.realAt(column);
    };
    Real rstd = inverseRoot(moments.spread * share(), op.getEps());
    Real correction = -moments.residual * rstd, level = isCentred ? moments.weight * share() : 0;
    Real slope = -(moments.weightedDistance * share() * rstd);
    auto normalizedAt = [=](Index column) { return fma(deviationAt(column), rstd, correction); };

    Rows all{Row(b, width(), [=](Index column) {
      Real normalized = normalizedAt(column);
      return fma(normalized, slope, scaledAt(column) - level) * rstd;
    })};
    if (op.getOfScale())
      all.emplace_back(b, width(), [=](Index column) {
        Real normalized = normalizedAt(column);
        return grad.realAt(column) * normalized;
      });
    if (op.getOfBias())
      all.push_back(grad);
    return all;
  }

  Rows emitRows(ArrayRef<Index> position) { return differentiate(position); }

  void emitKernels(KernelBuilder &kernels) {
    Indices leading = rows.shapeOf(op.getResult());
    leading.pop_back();
    auto targets = llvm::map_to_vector<2>(op.getTotals(),
                                          [&](Value total) { return kernels.bufferFor(total); });
    ColumnTotals(kernels, Reduction::Sum, wideType(),
                 {{}, saturatingProduct(leading), width(), std::ssize(targets)})
        .emit(
            [&](ArrayRef<Index>, Index row) {
              Indices position = delinearize(row, leading);
              Rows all = differentiate(position);
              kernels.handOver(position, all.front());
              return Rows(llvm::drop_begin(all));
            },
            [&](ArrayRef<Index>, const Rows &totals) {
              for (auto [target, total] : llvm::zip_equal(targets, totals))
                writeSpan(b, target.row({}), 0, width(), total);
            });
  }
};

} // namespace

void registerNormRows(DialectRegistry &registry) {
  attachRowLowerings<SluiceDialect, LayerNormLowering, RmsNormLowering, NormGradLowering>(registry);
}

} // namespace sluice
