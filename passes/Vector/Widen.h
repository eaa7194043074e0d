#pragma once

#include "Vector/Lanes.h"
#include "Vector/Place.h"

namespace sluice {

/// One vector of a step: `lanes` columns, starting `offset` after the step's first.
struct Piece {
  Index offset;
  int64_t lanes;
};
using Pieces = llvm::SmallVector<Piece>;

/// Cuts `columns` into vectors of `lanes`, and what is left into falling powers of two. LLVM would
/// scalarise a vector of any other size wherever a loop carries it.
Pieces cutIntoPieces(int64_t columns, int64_t lanes);

int64_t columnsOf(llvm::ArrayRef<Piece> pieces);

/// Gives `count` elements from `place` on, for one piece of a load in a sweep's body. Without
/// `read`, they are not the piece's own, and may be aligned otherwise.
using PieceLoader = llvm::function_ref<mlir::Value(mlir::Operation *read, size_t piece,
                                                   const Place &place, int64_t count)>;

/// Emits the body of `sweep` once for these pieces, the first at `column`. Each argument that the
/// body uses has a vector for each piece. Returns the same for each result in turn.
Values widenBody(Emitter &b, mlir::linalg::GenericOp sweep, const LaneAnalysis &analysis,
                 Index column, llvm::ArrayRef<Piece> pieces, llvm::ArrayRef<Values> arguments,
                 PieceLoader loadPiece);

} // namespace sluice
