// The mean and variance of a row, without cancellation.
#pragma once

#include "Rows/Sweep.h"

namespace sluice {

struct Moments {
  /// The mean is `rounded + residual`, to about twice the precision of either.
  Real rounded, residual;
  /// The sum of the squared distances from the mean.
  Real spread;
  /// The sum of the weights, and of each weight times its distance from the mean.
  Real weight, weightedDistance;
};

/// `1 / count`. It is the same for every row, and so leaves a row's critical path.
Real shareOf(Emitter &b, mlir::Type type, Index count);

/// For a row in memory. One sweep sums the distances from the first element, which are small even
/// if the mean is large. If that element is so far from the mean that the spread would lose more
/// than three bits, a second sweep measures from the mean.
Moments findMoments(Emitter &b, const Row &x, mlir::Type type,
                    llvm::function_ref<Real(Index column)> weightAt = nullptr);

inline Real inverseRoot(Real variance, double eps) { return 1 / sqrt(variance + eps); }

} // namespace sluice
