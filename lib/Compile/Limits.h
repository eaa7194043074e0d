// Bounds on a graph, far above real use, that keep its compilation from exhausting stack or memory.
#pragma once

#include "mlir/IR/BuiltinOps.h"

namespace sluice {

constexpr size_t maxGraphBytes = 256 << 20;
/// For a graph with its weights, which MLIR keeps as resources.
constexpr size_t maxModelBytes = size_t(2) << 30;

/// Before MLIR's parser, which recurses without a bound. `path` is for the error.
llvm::LogicalResult checkTextLimits(llvm::StringRef text, llvm::StringRef path,
                                    mlir::MLIRContext &context);

/// Counts the ops as they would be with all calls inlined.
llvm::LogicalResult checkSizeLimits(mlir::ModuleOp module);

} // namespace sluice
