#pragma once

#include "Support/GraphBuilder.h"

namespace sluice {

/// The softmax of `x` along `axis`, in the accumulation type.
mlir::Value buildSoftmax(GraphBuilder &graph, mlir::Value x, int64_t axis);

} // namespace sluice
