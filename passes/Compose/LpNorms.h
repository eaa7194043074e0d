#pragma once

#include "Support/GraphBuilder.h"

namespace sluice {

/// The `p`-norm of `x` over `axes`, which stay with extent 1, in the accumulation type.
mlir::Value buildNorm(GraphBuilder &graph, mlir::Value x, double p, llvm::ArrayRef<int64_t> axes);

/// The gradient of `x`, for a gradient `grad` of that `norm`.
mlir::Value buildNormGradient(GraphBuilder &graph, mlir::Value x, double p,
                              llvm::ArrayRef<int64_t> axes, mlir::Value norm, mlir::Value grad);

/// `value / max(norm, eps)`, or 0 if that divisor is.
Real divideByNorm(Real value, Real norm, double eps);

} // namespace sluice
