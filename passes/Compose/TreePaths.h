#pragma once

#include "Support/GraphBuilder.h"

namespace sluice {

/// What the loss of a hierarchical softmax and its gradient share. Each is `[samples, slots]`.
struct TreePaths {
  TreePaths(GraphBuilder &graph, HSigmoidLossOp op);

  /// Checked, and -1 past the end of a path.
  mlir::Value nodes;
  /// Clamped, and negated where the bit is set, so that a slot's loss is its softplus. 0 past the
  /// end.
  mlir::Value margins;
  /// -1 where the bit is set, and 1 elsewhere.
  mlir::Value signs;
};

/// `log(1 + exp(z))`, in vector instructions only.
Real softplus(Real z);

} // namespace sluice
