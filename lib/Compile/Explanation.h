#pragma once

#include "Fusion/Notes.h"

#include "sluice/compiler.h"

#include "mlir/IR/BuiltinOps.h"

namespace sluice {

/// The group of each kernel of the graph's first entry, in the order in which they run.
std::vector<GroupNote> noteKernels(const Graph &graph, const CompileOptions &options);

/// What `sluice compile --explain` prints, for kernels that have their notes and schedules.
std::string explainKernels(mlir::ModuleOp module);

} // namespace sluice
