// A transpose that moves the last axis. Row by row it would use one element of each cache line that
// it reads, so it goes by tiles.
#pragma once

#include "Rows/KernelBuilder.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"

namespace sluice {

/// True for such a transpose, unless its matrices are known to be small.
bool suitsTiles(mlir::linalg::GenericOp op, GraphShapes &shapes);

void emitTransposition(KernelBuilder &kernels, mlir::linalg::GenericOp op);
/// The same for a GPU.
void emitTranspositionInBlocks(KernelBuilder &kernels, mlir::linalg::GenericOp op);

} // namespace sluice
