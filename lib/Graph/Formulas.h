// Functions of elements that several front ends have. Each is written so that its derivative is
// the one that PyTorch gives, at a kink and at a large input too.
#pragma once

#include "Graph/Elementwise.h"

namespace sluice::graph {

Scalar sigmoid(const Scalar &x);
Scalar softplus(const Scalar &x);
Scalar power(const Scalar &x, const Scalar &exponent);

bool isFormula(llvm::StringRef name);
/// One of the table in `Formulas.cpp`, such as `add` or `gelu`, on operands that broadcast. `type`
/// is that of the result: by default a bool for a test, and otherwise that of the operands.
Tensor apply(llvm::StringRef name, llvm::ArrayRef<Tensor> operands, mlir::Type type = {});

} // namespace sluice::graph
