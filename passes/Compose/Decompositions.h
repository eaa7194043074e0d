#pragma once

#include "mlir/IR/PatternMatch.h"

namespace sluice {

/// Rewrites the ops, and the forms of ops, that have no row lowering of their own.
void populateDecompositions(mlir::RewritePatternSet &patterns);

} // namespace sluice
