#pragma once

#include "Support/Emit.h"
#include "Vector/Lanes.h"

namespace sluice {

constexpr int64_t cacheLineBytes = 64;

/// On a sweep whose destination is whole cache lines: its stores bypass the cache.
constexpr llvm::StringLiteral streamingAttrName = "sluice.streaming";

/// One vector of a step: `lanes` columns, starting `offset` after the step's first.
struct Piece {
  int64_t offset;
  int64_t lanes;
};
using Pieces = llvm::SmallVector<Piece>;

/// Cuts `columns` into vectors of `lanes`, and what is left into falling powers of two. LLVM would
/// scalarise a vector of any other size wherever a loop carries it.
Pieces cutIntoPieces(int64_t columns, int64_t lanes);

/// Emits the body of `sweep` once for these pieces, the first at `column`. `totals` holds a vector
/// for each piece of each reduction in turn; their next values are returned.
Values emitWideStep(Emitter &b, mlir::linalg::GenericOp sweep, const LaneAnalysis &analysis,
                    Index column, llvm::ArrayRef<Piece> pieces, mlir::ValueRange totals);

} // namespace sluice
