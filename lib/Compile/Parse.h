#pragma once

#include "sluice/compiler.h"

#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/OwningOpRef.h"

namespace sluice {

/// Parses text or bytecode, or builds an op list, or emits a diagnostic. MLIR forgets the names in
/// a text; here arguments and results keep theirs as `sluice.name`, and other values in their
/// locations.
mlir::OwningOpRef<mlir::ModuleOp> parseGraph(const Graph &graph, mlir::MLIRContext &context);

} // namespace sluice
