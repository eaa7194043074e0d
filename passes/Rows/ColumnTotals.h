#pragma once

#include "Rows/KernelBuilder.h"

namespace sluice {

/// Reduces across rows: chunks of rows side by side, then their partial totals in order. The tree
/// depends only on the number of rows and the target.
class ColumnTotals {
public:
  /// Gives the terms of one of the rows at a position of the batch, one for each total.
  using Terms = llvm::function_ref<Rows(llvm::ArrayRef<Index> position, Index row)>;
  using Sink = llvm::function_ref<void(llvm::ArrayRef<Index> position, const Rows &totals)>;

  /// Each position of `batch` has `numRows` rows of `width`, and `count` totals of them.
  struct Shape {
    Indices batch;
    Index numRows, width;
    int64_t count;
    /// False if the batch is known, by its rank alone, to have one position.
    bool isBatched = false;
  };

  ColumnTotals(KernelBuilder &kernels, Reduction kind, mlir::Type type, Shape shape)
      : kernels(kernels), b(kernels.rows.emitter()), isMax(kind == Reduction::Max), type(type),
        shape(std::move(shape)) {}

  void emit(Terms terms, Sink sink);

private:
  /// For each total, rows at `[batch position, chunk]`.
  using Partials = llvm::SmallVector<Buffer, 2>;

  Real identity() const;
  Real merge(Real total, Real term) const { return isMax ? maximum(total, term) : total + term; }
  Partials allocate(Index chunks);
  Index bytesOf(Index chunks) const;
  Row mergeChunks(const Buffer &partials, Index position, Index begin, Index end) const;

  KernelBuilder &kernels;
  Emitter &b;
  bool isMax;
  mlir::Type type;
  Shape shape;
};

} // namespace sluice
