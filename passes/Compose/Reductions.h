// `sluice.reduce` and `sluice.softmax`: what each is made of, and its gradient.
#pragma once

#include "mlir/IR/PatternMatch.h"

namespace sluice {

void populateReductions(mlir::RewritePatternSet &patterns);
/// For a CPU, which reads the joined rows of a dense argument in place.
void populateRowJoins(mlir::RewritePatternSet &patterns);
void registerReductionRules(mlir::DialectRegistry &registry);

} // namespace sluice
