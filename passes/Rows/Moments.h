// The mean and variance of a row, without cancellation.
#pragma once

#include "Rows/Sweep.h"

namespace sluice {

/// `rounded + residual`, to about twice the precision of either.
struct Mean {
  Real rounded, residual;
};

/// `1 / count`. It is the same for every row, and so leaves a row's critical path.
Real shareOf(Emitter &b, mlir::Type type, Index count);

/// For a row in memory. It sums the distances from the first element, which are small even if the
/// mean is large.
Mean findMean(Emitter &b, const Row &x, mlir::Type type);

/// From the mean square of the distances from `mean.rounded`.
Real varianceOf(const Mean &mean, Real meanSquare);

inline Real inverseRoot(Real variance, double eps) { return 1 / sqrt(variance + eps); }

} // namespace sluice
