// Emits f64 code that counts a matrix's singular values above a bound, without finding them.
#pragma once

#include "Rows/Sweep.h"

namespace sluice {

class LargeMatrix;

/// A matrix with no more rows than columns, and spare rows. How a row is walked is left open.
class WorkMatrix {
public:
  static constexpr int64_t spareRows = 2;

  WorkMatrix(Emitter &b, Index height, Index width) : b(b), height(height), width(width) {}
  virtual ~WorkMatrix() = default;

  virtual Real at(Index row, Index column) = 0;
  /// Sets the columns from `first` on.
  virtual void assign(Index row, Index first, llvm::function_ref<Real(Index column)> value) = 0;
  /// Folds the columns from `first` on, as `reduceColumns` does, starting from zero.
  virtual Real fold(Index first, llvm::function_ref<Real(Index column, Real total)> step) = 0;
  virtual LargeMatrix *asLarge() { return nullptr; }

  Emitter &b;
  Index height, width;
};

/// One whose passes are bound by their loads, so that it takes a block of rows at a time.
class LargeMatrix : public WorkMatrix {
public:
  using WorkMatrix::WorkMatrix;

  /// It has room to fill up the last block, and for one more vector.
  static constexpr int64_t blockRows = 4, spareRows = WorkMatrix::spareRows + blockRows;

  LargeMatrix *asLarge() override { return this; }
  /// As `fold`, with a total for each row of a block.
  virtual Reals foldBlock(Index first,
                          llvm::function_ref<Reals(Index column, llvm::ArrayRef<Real>)> step) = 0;
  /// As `assign`, but `value` may also `store` its column of other rows.
  virtual void assignBlock(Index row, Index first,
                           llvm::function_ref<Real(Index column)> value) = 0;
  virtual void store(Index row, Index column, Real value) = 0;
  virtual void prefetch(Index row, Index column) = 0;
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
