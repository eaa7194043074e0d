// What the CPU passes ask about the memory that a kernel touches.
#pragma once

#include "Vector/Place.h"

#include "llvm/ADT/SetVector.h"

namespace sluice {

/// True for a result or a temporary, which no other buffer of a kernel overlaps.
bool isResultOrTemporary(mlir::Value root);

/// The roots that an op, with all inside it, may read and write.
struct Footprint {
  explicit Footprint(mlir::Operation *op);

  /// True if it writes only buffers that overlap no other, and reads none of them. Any part of the
  /// op may then run twice, or in another order.
  bool isRepeatable() const;

  llvm::SmallSetVector<mlir::Value, 4> reads, writes;
};

/// True if its rows have one column each, so that its vectors must run across rows.
bool hasOneColumn(KernelOp kernel);

/// In bytes.
Index emitAddress(Emitter &b, const Place &place);
Indices emitExtents(Emitter &b, mlir::Value buffer);
/// True if the last axes of `buffer`, taken to have these extents, hold no gaps.
Condition emitIsDense(Emitter &b, mlir::Value buffer, llvm::ArrayRef<Index> extents);

} // namespace sluice
