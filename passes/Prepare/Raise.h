#pragma once

#include "Support/GraphBuilder.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"

namespace sluice {

/// Offers `raise` each `linalg.generic` of one result, from first to last. It gives a tensor that
/// means the same, or null. What is left unused then goes, with any checks in its body.
void raiseGenerics(mlir::func::FuncOp function,
                   llvm::function_ref<mlir::Value(GraphBuilder &, mlir::linalg::GenericOp)> raise);

} // namespace sluice
