// The two rewrites of `sluice-cpu-recut-rows`, which give each iteration of a kernel's parallel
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
/// The memory of `buffer`, taken as a dense array with these extents.
mlir::Value emitDenseView(Emitter &b, mlir::Value buffer, llvm::ArrayRef<Index> extents);

/// Each leaves alone a kernel that it does not suit. A kernel of one row has no `loop`.
void joinShortRows(KernelOp kernel, mlir::scf::ForallOp loop);
void splitLongRows(KernelOp kernel, mlir::scf::ForallOp loop);

} // namespace sluice
