#pragma once

#include "Vector/Place.h"

#include "llvm/ADT/SetVector.h"

namespace sluice {

/// True for a result or a temporary, which no other buffer of a kernel overlaps.
bool isResultOrTemporary(mlir::Value root);

/// The buffers that an op, with all inside it, may read and write. Views count as the buffer under
/// them; see `rootOf`.
struct Footprint {
  explicit Footprint(mlir::Operation *op);

  /// True if it writes only buffers that overlap no other, and reads none of them. Any part of the
  /// op may then run twice, or in another order.
  bool isRepeatable() const;

  llvm::SmallSetVector<mlir::Value, 4> reads, writes;
};

} // namespace sluice
