// What the CPU runs an element at a time, or else well below the speed of memory.
#pragma once

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace sluice {

/// The functions of activations, for which upstream's polynomials hold over all of f32.
bool hasSoundPolynomial(llvm::StringRef opName);

/// The first such part of a graph, in words, or nothing. A front end that has another way to run an
/// op asks this first.
std::string findSlowPart(mlir::func::FuncOp graph);

} // namespace sluice
