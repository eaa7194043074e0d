#pragma once

#include "mlir/IR/BuiltinOps.h"

namespace sluice {

/// What `sluice compile --explain` prints, for kernels that have their notes and schedules.
std::string explainKernels(mlir::ModuleOp module);

} // namespace sluice
