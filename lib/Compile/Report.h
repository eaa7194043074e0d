#pragma once

#include "mlir/IR/BuiltinOps.h"

namespace sluice {

/// What `sluice check` prints for a module at the linalg stage.
std::string reportChecks(mlir::ModuleOp module);

} // namespace sluice
