#pragma once

#include "mlir/IR/Operation.h"

namespace sluice {

/// Gives every scalar or element under `root` the type that `convert` maps it to, which must have
/// as many bits. Constants keep their bits. Ops that compute on such values must be gone.
void retypeElements(mlir::Operation *root, llvm::function_ref<mlir::Type(mlir::Type)> convert);

} // namespace sluice
