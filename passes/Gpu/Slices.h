// The loads and stores for one thread's columns of a sweep.
#pragma once

#include "Vector/Widen.h"

namespace sluice {

/// The widest access that a thread can make.
constexpr int64_t accessBytes = 16;

/// The columns of a sweep that one thread takes as a vector, unless they lie past its end.
struct Slice {
  Piece piece;
  Condition isActive;
};

/// With `isAligned`, in as few accesses as can be; otherwise by elements. An inactive slice reads
/// zeros and writes nothing. `place` is that of the slice's lowest column.
mlir::Value loadSlice(Emitter &b, const Slice &slice, const Place &place, bool isAligned);
void storeSlice(Emitter &b, const Slice &slice, const Place &place, mlir::Value value,
                bool isAligned);

/// As an aligned `loadSlice`, for a place that is aligned only to `part` columns.
mlir::Value loadInParts(Emitter &b, const Slice &slice, const Place &place, int64_t part);

/// True for the load of a packed row's scale and bias.
bool isTrailerLoad(mlir::Operation *op);

/// How many columns lie between `place` and the first at which a vector of `lanes` is aligned.
Index emitColumnsToAlignment(Emitter &b, const Place &place, int64_t lanes);
Condition emitIsAligned(Emitter &b, const Place &place, int64_t lanes);
/// True if `column` is aligned in every row of `buffer`.
Condition emitRowsAreAligned(Emitter &b, mlir::Value buffer, Index column, int64_t lanes);

} // namespace sluice
