// Attention and the jagged ops: what they are made of, and their gradients.
#pragma once

#include "mlir/IR/PatternMatch.h"

namespace sluice {

void populateSequences(mlir::RewritePatternSet &patterns);
void registerSequenceRules(mlir::DialectRegistry &registry);

} // namespace sluice
