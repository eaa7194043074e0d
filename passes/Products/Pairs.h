#pragma once

#include "Support/GraphBuilder.h"

namespace sluice {

/// A `sluice.pair_dots` that gives `tensor`, or null unless that is a triangle of `x * x^T` for
/// each sample, however it was gathered.
mlir::Value raisePairs(GraphBuilder &graph, mlir::Value tensor);

} // namespace sluice
