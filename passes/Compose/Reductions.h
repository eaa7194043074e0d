// `sluice.reduce` and `sluice.softmax`: what each is made of, and its gradient.
#pragma once

#include "mlir/IR/PatternMatch.h"

namespace sluice {

void populateReductions(mlir::RewritePatternSet &patterns);
void registerReductionRules(mlir::DialectRegistry &registry);

} // namespace sluice
