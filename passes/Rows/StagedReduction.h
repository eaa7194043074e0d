// A `linalg` reduction along rows whose terms must be taken in order, on a GPU. A thread for each
// result would read one element of each line, so a block stages the rows in shared memory.
#pragma once

#include "Rows/KernelBuilder.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"

namespace sluice {

/// True for such a reduction, unless its rows are known to be short.
bool suitsStaging(mlir::linalg::GenericOp op, GraphShapes &shapes);
/// True for an operand of which each result has a row of its own.
bool isStaged(mlir::linalg::GenericOp op, mlir::OpOperand &operand);

void emitStagedReduction(KernelBuilder &kernels, mlir::linalg::GenericOp op);

} // namespace sluice
