#pragma once

#include "Support/GraphBuilder.h"

namespace sluice {

/// The `p`-norm of `x` over `axes`, which stay with extent 1, in the accumulation type.
mlir::Value buildNorm(GraphBuilder &graph, mlir::Value x, double p, llvm::ArrayRef<int64_t> axes);

/// The gradient of `x`, for a gradient `grad` of that norm.
mlir::Value buildNormGradient(GraphBuilder &graph, mlir::Value x, double p,
                              llvm::ArrayRef<int64_t> axes, mlir::Value grad);

/// `x / max(norm, eps)`, or 0 where that divisor is 0. It has the accumulation type.
mlir::Value buildNormalize(GraphBuilder &graph, mlir::Value x, double p, int64_t axis, double eps);

/// The gradient of `x`, for a gradient `grad` of that result.
mlir::Value buildNormalizeGradient(GraphBuilder &graph, mlir::Value x, double p, int64_t axis,
                                   double eps, mlir::Value grad);

} // namespace sluice
