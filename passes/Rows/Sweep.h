// Emits the loops that write rows to memory or reduce them. Each is a *sweep*: one 1-D
// `linalg.generic` along a row.
#pragma once

#include "Rows/Row.h"
#include "Support/Real.h"

#include <cstdint>

namespace sluice {

/// Marks a loop that only copies rows into scratch, end to end. The value is the number of axes
/// that the loop runs over.
constexpr llvm::StringLiteral joinedAxesAttrName =
    SluiceDialect::JoinedAxesAttrHelper::getNameStr();

/// On a sweep or a loop that repeats earlier work, for the few rows that need it. Or on scratch
/// that few rows use.
constexpr llvm::StringLiteral seldomAttrName = SluiceDialect::SeldomAttrHelper::getNameStr();

/// One row of a buffer. A bool is a byte there, and an i1 everywhere else.
struct StoredRow {
  mlir::Value buffer;
  Indices position;
  mlir::Type elementType;

  Values indicesAt(Emitter &b, Index column) const;
  mlir::Value load(Emitter &b, Index column) const;
  void store(Emitter &b, Index column, mlir::Value value) const;
  Row asRow(Emitter &b, Index width) const;
};

/// A buffer of any rank, as an op that emits its own kernels sees it.
class Buffer {
public:
  Buffer(Emitter &b, mlir::Value memref) : b(&b), memref(memref) {}

  mlir::Value value() const { return memref; }
  StoredRow row(llvm::ArrayRef<Index> position) const;
  Real loadReal(llvm::ArrayRef<Index> index) const { return {*b, load(index)}; }
  Index loadIndex(llvm::ArrayRef<Index> index) const { return integerToIndex(*b, load(index)); }
  void store(llvm::ArrayRef<Index> index, mlir::Value value) const;
  /// Into a buffer of integers.
  void store(llvm::ArrayRef<Index> index, Index value) const;
  /// Returns the value of a counter and increments it; see `sluice.take_slot`.
  Index takeSlot(llvm::ArrayRef<Index> index) const;
  /// The CPU may fetch this element ahead of its use. It need not exist.
  void prefetch(llvm::ArrayRef<Index> index) const;

private:
  mlir::Value load(llvm::ArrayRef<Index> index) const;

  Emitter *b;
  mlir::Value memref;
};

mlir::Type storageType(mlir::Type elementType);
/// The type of a caller's buffer: contiguous rows at any distance from each other.
mlir::MemRefType rowStridedType(llvm::ArrayRef<int64_t> shape, mlir::Type elementType);

/// Room for one row, private to the thread and to this step of the loop over rows. `width` must be
/// known outside the kernel.
StoredRow allocateScratch(Emitter &b, Index width, mlir::Type elementType);
Buffer allocateScratchBlock(Emitter &b, llvm::ArrayRef<Index> extents, mlir::Type elementType);

/// Writes columns `[start, start + length)` of `values` to the same columns of `target`.
void writeSpan(Emitter &b, const StoredRow &target, Index start, Index length, const Row &values);

/// Writes the first `length` columns of `values` down one column of a matrix.
void writeColumn(Emitter &b, const Buffer &target, Index column, Index length, const Row &values);

/// Writes the first `length` columns of several rows in one sweep.
void writeSpans(Emitter &b, llvm::ArrayRef<StoredRow> targets, Index length,
                llvm::function_ref<Values(Index column)> compute);

/// As `writeSpan`, but `program` may also store to other buffers, each step to a column of its own.
void runByColumns(Emitter &b, const StoredRow &target, Index start, Index length,
                  llvm::function_ref<mlir::Value(Index step)> program);

using Reals = llvm::SmallVector<Real, 3>;

Reals toReals(Emitter &b, mlir::ValueRange values);

/// Folds `length` columns of rows that are in memory into several totals at once. Each step must be
/// a sum or a `maximum` with its total, or an `fma` onto it: the schedule decides the order.
Reals reduceColumns(Emitter &b, Index length, llvm::ArrayRef<Real> initial,
                    llvm::function_ref<Reals(Index column, llvm::ArrayRef<Real> totals)> step);
/// Returns `found` if `isGood`, and otherwise what `redo` computes. The loops of `redo` are marked
/// as seldom run, so that the schedules do not tune for them.
Reals redoUnless(Emitter &b, Condition isGood, llvm::ArrayRef<Real> found,
                 llvm::function_ref<Reals()> redo);

/// One total of this type, from zero.
Real sumColumns(Emitter &b, Index length, mlir::Type type,
                llvm::function_ref<Real(Index column, Real total)> step);

} // namespace sluice
