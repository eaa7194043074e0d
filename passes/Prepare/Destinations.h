#pragma once

#include "Support/Emit.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"

namespace sluice {

/// Replaces each `outs` operand that only gives a shape with a `tensor.empty`.
void dropUnreadDestinations(Emitter &b, mlir::linalg::GenericOp op,
                            llvm::function_ref<Indices(mlir::Value)> shapeOf);

} // namespace sluice
