#pragma once

#include "Rows/RowBuilder.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"

namespace sluice {

/// Emits the body of `op` at one point of its loops, with the checks that keep a user's code from
/// faulting, and returns what it yields. An argument that the body does not use may be null.
Values emitBody(RowBuilder &rows, mlir::linalg::GenericOp op, llvm::ArrayRef<Index> loops,
                mlir::ValueRange arguments);

} // namespace sluice
