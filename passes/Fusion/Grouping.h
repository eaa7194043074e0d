// Decides which ops share a loop. `sluice-fuse-rows` then wraps each group in a region.
#pragma once

#include "Ops.h"

#include <deque>

namespace sluice {

struct Group {
  /// The last op. The whole group runs in its place.
  mlir::Operation *root;
  int64_t loopRank;
  /// Set once a member's row is tied to one step of the loop.
  bool loopRankIsFixed = false;
  /// A member emits the kernels, and so decides when each row is computed.
  bool isLed = false;
  llvm::SmallVector<mlir::Operation *> members = {};
  /// Why the root did not join its first reader.
  std::string whyNotFused = {};
};

/// Puts each op that gives a tensor into one group. An op that costs nothing is copied for each
/// group that reads it, and one that nothing reads is erased.
mlir::FailureOr<std::deque<Group>> formGroups(mlir::Block &body, unsigned maxOps);

} // namespace sluice
