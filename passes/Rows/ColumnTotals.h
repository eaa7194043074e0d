#pragma once

#include "Rows/KernelBuilder.h"

namespace sluice {

/// Reduces across rows: chunks of rows, then their partial totals in order. The tree depends only
/// on the number of rows and the target, and so is the same in both of its forms.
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
    /// True if the rows of the one total take no loops of their own, so that a sweep may ask for
    /// them.
    bool hasPlainTerms = false;
    /// A GPU keeps a chunk's totals in registers, however wide they are.
    bool isForGpu = false;
  };

  ColumnTotals(Emitter &b, Reduction kind, mlir::Type type, Shape shape)
      : b(b), isMax(kind == Reduction::Max), type(type), shape(std::move(shape)) {}

  /// In kernels of its own, with the chunks side by side. `prepare` runs before each.
  void
  emit(KernelBuilder &kernels, Terms terms, Sink sink, llvm::function_ref<void()> prepare = [] {});
  /// The one total at a position of a batch, with one chunk after the other.
  Row emitInTurn(Terms terms, llvm::ArrayRef<Index> position) const;

private:
  /// For each total, rows at `[batch position, chunk]`.
  using Partials = llvm::SmallVector<Buffer, 2>;

  Real identity() const;
  Real merge(Real total, Real term) const { return isMax ? maximum(total, term) : total + term; }
  Index findChunkRows() const;
  void emitChunk(Terms terms, llvm::ArrayRef<Index> position, Index first, Index end,
                 llvm::ArrayRef<StoredRow> targets, Index left, Index columns) const;
  Partials allocate(KernelBuilder &kernels, Index chunks) const;
  Index bytesOf(Index chunks) const;
  Row mergeChunks(const Buffer &partials, Index position, Index begin, Index end) const;

  Emitter &b;
  bool isMax;
  mlir::Type type;
  Shape shape;
};

} // namespace sluice
