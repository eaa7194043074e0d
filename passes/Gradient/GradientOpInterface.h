// What differentiation asks of an op.
#pragma once

#include "mlir/IR/OpDefinition.h"

namespace sluice {

class Backward;

constexpr llvm::StringLiteral gradientSuffix = "_grad", backwardSuffix = "_backward";

void registerGradientRules(mlir::DialectRegistry &registry);

} // namespace sluice

#include "GradientOpInterface.h.inc"
