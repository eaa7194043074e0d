// Decides which ops share a loop. `sluice-fuse-rows` then wraps each group in a region.
//
//     before:  e = embedding(table, ids);  s = add(e, x);  y = layer_norm(s)
//     after:   y = group { e = embedding(table, ids);  s = add(e, x);  yield layer_norm(s) }
//
// The group becomes one loop over the rows of `y`, and `e` and `s` never exist at full size. Ops
// are visited from last to first. Each joins the group of its first reader if its `RowCost` suits
// the way it is read there (`Reach`), and otherwise starts a new group.
#pragma once

#include "Ops.h"

#include <deque>

namespace sluice {

struct Group {
  /// The last op. The whole group runs in its place.
  mlir::Operation *root;
  int64_t loopRank;
  /// Set once a member is hoisted, that is, computed once for each iteration of the loop.
  /// `loopRank` may then no longer change.
  bool loopRankIsFixed = false;
  /// True if the group has a leader: a member that emits the kernels itself, and so decides when
  /// each row is computed.
  bool isLed = false;
  llvm::SmallVector<mlir::Operation *> members = {};
  /// Why the root did not join its first reader.
  std::string whyNotFused = {};
};

/// Puts each op that gives a tensor into one group. An op that costs nothing is copied for each
/// group that reads it, and one that nothing reads is erased.
mlir::FailureOr<std::deque<Group>> formGroups(mlir::Block &body, unsigned maxOps);

} // namespace sluice
