#pragma once

#include "sluice/compiler.h"

#include "Passes.h"

#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/OwningOpRef.h"

namespace sluice {

/// The MLIR side of one compilation. It turns the first diagnostic into a short `Error`.
class Session {
public:
  Session(const Graph &graph, const CompileOptions &options);

  mlir::OwningOpRef<mlir::ModuleOp> parse();
  /// The graph as fused kernels in linalg and scf, perhaps with a `GroupNote` on each.
  mlir::OwningOpRef<mlir::ModuleOp> lowerToLinalg(bool withNotes = false);
  void runPipeline(mlir::ModuleOp module, llvm::function_ref<void(mlir::OpPassManager &)> build);
  PipelineOptions pipelineOptions() const;

  /// Throws the diagnostic that made `result` fail.
  void orThrow(llvm::LogicalResult result);

  const Graph &graph;
  const CompileOptions &options;

private:
  mlir::MLIRContext context;
  std::string firstError;
};

} // namespace sluice
