// The mean and variance of a row, without cancellation or overflow.
#pragma once

#include "Rows/Sweep.h"
#include "Support/Rescaling.h"

namespace sluice {

/// The statistics of a row after it is multiplied by `scale`.
struct Moments {
  /// The distance of an element, once scaled, from the rounded mean.
  Real distanceOf(Real element) const { return fma(element, scale, -rounded); }

  /// See `Rescaling`.
  Real scale;
  /// The mean is `rounded + residual`, to about twice the precision of either.
  Real rounded, residual;
  /// The sum of the squared distances from the mean.
  Real spread;
  /// The sum of the weights, and of each weight times its distance from the mean.
  Real weight, weightedDistance;
};

using WeightAt = llvm::function_ref<Real(Index column)>;

/// `1 / count`. It is the same for every row, so multiplying by it keeps a division off each row's
/// critical path.
Real shareOf(Emitter &b, mlir::Type type, Index count);

/// For a row in memory. One sweep sums the distances from the first element, which are small even
/// if the mean is large. If that element is so far from the mean that the spread would lose more
/// than three bits, a second sweep measures from the mean. With no `rescaling`, the scale is 1 and
/// the spread may overflow.
Moments findMoments(Emitter &b, const Row &x, mlir::Type type,
                    const std::optional<Rescaling> &rescaling, WeightAt weightAt = nullptr);

/// The same with zero in place of the mean, so that `spread` is the sum of the squares. It does not
/// find `weight`.
Moments findSquares(Emitter &b, const Row &x, mlir::Type type, const Rescaling &rescaling,
                    WeightAt weightAt = nullptr);

} // namespace sluice
