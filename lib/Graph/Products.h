// Sums of products. Half types accumulate in f32 and round once.
#pragma once

#include "Graph/Builder.h"

namespace sluice::graph {

/// Each operand has a label for each axis, and so has the result. A label that
/// the result lacks is summed over, and an extent that is fixed at 1 is broadcast.
Tensor contract(llvm::ArrayRef<Tensor> operands, llvm::ArrayRef<Axes> labels,
                llvm::ArrayRef<int64_t> resultLabels, mlir::Type type);

/// NumPy's `matmul`.
Tensor matmul(const Tensor &lhs, const Tensor &rhs);

/// NumPy's `einsum`, of one or two operands.
Tensor einsum(std::string equation, llvm::ArrayRef<Tensor> operands);

Tensor runningSum(const Tensor &x, int64_t axis, bool isExclusive, bool isReversed);

} // namespace sluice::graph
