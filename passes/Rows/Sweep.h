// Where rows meet memory. A sweep is one 1-D `linalg.generic` along a row.
#pragma once

#include "Rows/Row.h"

#include <cstdint>

namespace sluice {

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

mlir::Type storageType(mlir::Type elementType);

/// Room for one row, private to the thread and to this step of the loop over rows. `width` must be
/// known outside the kernel.
StoredRow allocateScratch(Emitter &b, Index width, mlir::Type elementType);

/// Writes columns `[start, start + length)` of `values` to the same columns of `target`.
void writeSpan(Emitter &b, const StoredRow &target, Index start, Index length, const Row &values);

/// Folds a row that is in memory, starting from zero. `step` must be an `arith.addf` or an
/// `arith.maximumf` of the total, or a `math.fma` onto it: the schedule decides the order.
mlir::Value reduceRow(Emitter &b, const Row &row, mlir::Type totalType,
                      llvm::function_ref<mlir::Value(mlir::Value total, mlir::Value element)> step);

} // namespace sluice
