// Emits f64 code that counts a matrix's singular values above a bound, without finding them.
#pragma once

#include "Support/Real.h"

namespace sluice {

/// A matrix with no more rows than columns, and two spare rows. How a row is walked is left open.
class WorkMatrix {
public:
  WorkMatrix(Emitter &b, Index height, Index width) : b(b), height(height), width(width) {}
  virtual ~WorkMatrix() = default;

  virtual Real at(Index row, Index column) = 0;
  /// Sets the columns from `first` on.
  virtual void assign(Index row, Index first, llvm::function_ref<Real(Index column)> value) = 0;
  /// Folds the columns from `first` on, as `reduceColumns` does, starting from zero.
  virtual Real fold(Index first, llvm::function_ref<Real(Index column, Real total)> step) = 0;

  Emitter &b;
  Index height, width;
};

/// The diagonal and the subdiagonal of a bidiagonal matrix, in turns.
struct Band {
  Index length;
  llvm::function_ref<Real(Index)> at;
};

inline Index bandLength(Index height) { return max(2 * height - 1, 0); }

/// Divides the matrix by a power of two that brings it near 1, and returns that power.
Real scaleDown(WorkMatrix &matrix);

/// Applies Householder reflections until only a band is left, which has the same singular values.
/// It never forms `A * A^T`, which would lose those below the square root of the precision.
void bidiagonalize(WorkMatrix &matrix, llvm::function_ref<void(Index, Real)> storeBand);

/// The singular values that are strictly above `bound`.
Real countAbove(const Band &band, Real bound);

/// No less than the largest singular value, and within `2^-bits` of it.
Real boundLargest(Emitter &b, const Band &band, int64_t bits);

} // namespace sluice
