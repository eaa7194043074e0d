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

  Rescaling rescaling() const { return {wideType(), op.getEps()}; }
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
    Moments moments = findMoments(b, x, wideType(), rescaling());
    Real variance = moments.spread * share();
    Real rstd = rescaling().inverseRoot(variance, moments.scale);
    Real correction = -moments.residual * rstd;
    Row scale = parameterRow(op.getScale()), bias = parameterRow(op.getBias());
    Row result(b, width(), [=, *this](Index column) {
      return applyAffine(fma(moments.distanceOf(x.realAt(column)), rstd, correction), scale, bias,
                         column);
    });
    Real spread =
        op.getVariance() ? variance / moments.scale / moments.scale : rstd * moments.scale;
    return withStatistics(result, {moments.rounded / moments.scale, spread});
  }
};

struct RmsNormLowering : NormLowering<RmsNormLowering, RmsNormOp> {
  using NormLowering::NormLowering;

  Rows emitRows(ArrayRef<Index> position) {
    Row x = rows.keptRow(op.getInput(), position);
    Moments squares = findSquares(b, x, wideType(), rescaling());
    Real rstd = rescaling().inverseRoot(squares.spread * share(), squares.scale);
    Row scale = parameterRow(op.getScale());
    Row result(b, width(), [=, *this](Index column) {
      Real value = rescaling().timesInverseRoot(x.realAt(column), rstd, squares.scale);
      if (op.getCastBeforeScale())
        value = value.to(resultType()).to(wideType());
      return applyAffine(value, scale, Row(), column);
    });
    return withStatistics(result, rstd * squares.scale);
  }
};

struct NormGradLowering : NormLowering<NormGradLowering, NormGradOp> {
  using NormLowering::NormLowering;

  static RowCost cost(Op op) { return op.getTotals().empty() ? RowCost::PerRow : RowCost::Leads; }

  static RowAccess access(Op op, OpOperand &operand) {
    return &operand == &op.getGradMutable() ? sameRowAccess(operand.get())
                                            : NormLowering::access(op, operand);
  }

  /// The input's gradient, then this row's terms of the totals.
  Rows differentiate(ArrayRef<Index> position, Row scale = {}) const {
    Row x = rows.keptRow(op.getInput(), position), grad = rows.keptRow(op.getGrad(), position);
    if (op.getScale() && !scale)
      scale = rows.keptRow(op.getScale(), {});
    auto scaledAt = [=](Index column) {
      return scale ? grad.realAt(column) * scale.realAt(column) : grad.realAt(column);
    };
    bool isCentred = op.getCentred();
    Moments moments = isCentred ? findMoments(b, x, wideType(), rescaling(), scaledAt)
                                : findSquares(b, x, wideType(), rescaling(), scaledAt);
    Real rstd = rescaling().inverseRoot(moments.spread * share(), moments.scale);
    Real correction = -moments.residual * rstd, level = isCentred ? moments.weight * share() : 0;
    Real slope = -(moments.weightedDistance * share() * rstd);
    auto normalizedAt = [=, *this](Index column) {
      Real element = x.realAt(column);
      return isCentred ? fma(moments.distanceOf(element), rstd, correction)
                       : rescaling().timesInverseRoot(element, rstd, moments.scale);
    };

    Rows all{Row(b, width(), [=, *this](Index column) {
      Real normalized = normalizedAt(column);
      Real projected = fma(normalized, slope, scaledAt(column) - level);
      return rescaling().timesInverseRoot(projected, rstd, moments.scale);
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
    bool isForGpu = op->hasAttr(forGpuAttrName);
    Row scale;
    // A GPU's threads hold this copy in registers, for all rows of a chunk.
    auto copyScale = [&] {
      if (isForGpu && op.getScale())
        scale = rows.keep(
            {b, width(),
             [row = parameterRow(op.getScale())](Index column) { return row.at(column); }},
            elementTypeOf(op.getScale()));
    };
    ColumnTotals(b, Reduction::Sum, wideType(),
                 {.batch = {},
                  .numRows = saturatingProduct(leading),
                  .width = width(),
                  .count = std::ssize(targets),
                  .isForGpu = isForGpu})
        .emit(
            kernels,
            [&](ArrayRef<Index>, Index row) {
              Indices position = delinearize(row, leading);
              Rows all = differentiate(position, scale);
              kernels.handOver(position, all.front());
              return Rows(llvm::drop_begin(all));
            },
            [&](ArrayRef<Index>, const Rows &totals) {
              for (auto [target, total] : llvm::zip_equal(targets, totals))
                writeSpan(b, target.row({}), 0, width(), total);
            },
            copyScale);
  }
};

} // namespace

void registerNormRows(DialectRegistry &registry) {
  attachRowLowerings<SluiceDialect, LayerNormLowering, RmsNormLowering, NormGradLowering>(registry);
}

} // namespace sluice
