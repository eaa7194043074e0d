// The rewrites of `sluice-cpu-recut-rows`, which give each iteration of a kernel's parallel
// loop a useful amount of work. `joinShortRows` takes dense tensors as one long row:
//
//     before:  forall r in 0..N { sweep x[r, 0..3] }
//     after:   if dense: forall p in pieces of 3 * N { sweep flat(x)[p] }
//              else:     the loop as before
//
// `splitLongRows` lets several threads share one row:
//
//     before:  forall r in 0..N { sweep x[r, 0..W] }
//     after:   forall p in pieces of W, r in 0..N { sweep x[r, p] }
//
// `shareOneRow` does so for a row that is reduced, with a kernel for each sweep:
//
//     before:  forall r in 0..N { total = sum x[r, 0..W]; sweep x[r, 0..W] / total }
//     after:   if N is 1 and W is huge:
//                forall c in chunks of W { parts[c] = sum x[0, c] }
//                total = sum parts
//                forall p in pieces of W { sweep x[0, p] / total }
//              else: the loop as before
#pragma once

#include "Vector/Place.h"

#include "mlir/Dialect/SCF/IR/SCF.h"

namespace sluice {

/// The length of a piece of a row: long enough to hide the cost of starting a sweep, and short
/// enough for threads to share a row.
constexpr int64_t pieceColumns = 16 << 10;

/// Has `sweep` walk `length` columns from the places that `placeOf` gives for its operands.
void redirect(Emitter &b, mlir::linalg::GenericOp sweep, Index length,
              llvm::function_ref<Place(mlir::Value operand)> placeOf);
/// Has `sweep` walk only one piece of this many columns.
void cutSweep(Emitter &b, mlir::linalg::GenericOp sweep, Index piece, int64_t columns);
/// The memory of `buffer`, taken as a dense array with these extents.
mlir::Value emitDenseView(Emitter &b, mlir::Value buffer, llvm::ArrayRef<Index> extents);

/// Each leaves alone a kernel that it does not suit. A kernel of one row has no `loop`.
void joinShortRows(KernelOp kernel, mlir::scf::ForallOp loop);
void splitLongRows(KernelOp kernel, mlir::scf::ForallOp loop);
void shareOneRow(KernelOp kernel, mlir::scf::ForallOp loop);

} // namespace sluice
