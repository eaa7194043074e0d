// Turns the scalar body of a sweep into vector code for one step, for both targets. A step covers a
// few vectors of columns, its *pieces*. With two pieces of 8 lanes, from column `c`:
//
//     before:  t = for i in bag, t = 0 { yield t + table[ids[i], column] }
//     after:   t0, t1 = for i in bag, t0 = 0, t1 = 0 {
//                id = ids[i]
//                yield t0 + table[id, c : c + 8], t1 + table[id, c + 8 : c + 16]
//              }
//
// What is the same for all columns, here the loop and `id`, stays scalar and is emitted once.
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

/// Loads `count` elements from `place` on, for one piece of the load `read` in a sweep's body.
/// `read` is null for an extra load beside the piece's own, whose alignment may differ.
using PieceLoader = llvm::function_ref<mlir::Value(mlir::Operation *read, size_t piece,
                                                   const Place &place, int64_t count)>;

/// Emits the body of `sweep` once for these pieces, the first at `column`. Each argument that the
/// body uses has a vector for each piece. Returns the same for each result in turn.
Values widenBody(Emitter &b, mlir::linalg::GenericOp sweep, const LaneAnalysis &analysis,
                 Index column, llvm::ArrayRef<Piece> pieces, llvm::ArrayRef<Values> arguments,
                 PieceLoader loadPiece);

} // namespace sluice
