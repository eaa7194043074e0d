#pragma once

#include "Support/GraphBuilder.h"

namespace sluice {

/// What the loss of a hierarchical softmax and its gradient share. Each is `[samples, slots]`.
struct TreePaths {
  TreePaths(GraphBuilder &graph, HSigmoidLossOp op);

  /// The tree node at each slot of a path, checked to be in range. -1 past the end of the path.
  mlir::Value nodes;
  /// The logits, clamped, and negated where the path's bit is set, so that a slot's loss is the
  /// softplus of its margin. 0 past the end of the path.
  mlir::Value margins;
  /// -1 where the bit is set, and 1 elsewhere.
  mlir::Value signs;
};

/// `log(1 + exp(z))`, in vector instructions only.
Real softplus(Real z);

} // namespace sluice
