#pragma once

#include "Support/Emit.h"

namespace sluice {

constexpr int64_t warpThreads = 32;
/// The largest team whose threads wait for each other. It leaves 128 registers to each.
constexpr int64_t maxBlockThreads = 512;
/// On a loop: how many of its steps to take at once.
constexpr llvm::StringLiteral batchAttrName = SluiceDialect::BatchAttrHelper::getNameStr();

/// The threads that share a row, as one of them sees it. Their number is a power of two. They all
/// run the row's scalar code, so they branch alike outside sweeps. A team that is larger than a
/// warp and has barriers or merges is a whole block.
class Team {
public:
  using Merge = llvm::function_ref<Values(mlir::ValueRange, mlir::ValueRange)>;

  /// For a scheduled kernel. Emits what every later use needs, so `b` must be at the kernel's top.
  Team(Emitter &b, KernelOp kernel);

  Index size() const { return threads; }
  /// This thread's place in the team.
  Index member() const { return place; }
  /// This team's place in the grid, and how many teams the grid has.
  Index emitNumber() const;
  Index emitCount() const;

  /// This thread's part, if the team splits into parts of `size`. It has no barriers or merges.
  Team emitPart(Index size) const;
  /// `count / size()`.
  Index divideBySize(Index count) const;

  /// Afterwards each member sees what the others wrote.
  void emitBarrier() const;
  /// Gives each member one element of each of its warp's vectors in turn, so that neighbouring
  /// members hold neighbouring elements. `use` also gets the element's distance from the start of
  /// the member's own vector. `stage` is shared memory with a vector for each thread of the block.
  void emitTranspose(mlir::Value vector, mlir::Value stage,
                     llvm::function_ref<void(mlir::Value element, Index distance)> use) const;
  /// Merges floats over the team, neighbours first. Every member gets the same bits.
  Values emitMerge(mlir::ValueRange partials, Merge merge) const;
  /// The first member's value of a float.
  mlir::Value emitFromFirst(mlir::Value value) const;

  // These are for a team that is one warp.
  Index emitFromMember(Index value, Index member) const;
  /// The sum over this member and those before it.
  Index emitRunningTotal(Index term) const;
  /// How many earlier members have the same key, and how many in all. A key has 32 bits.
  std::pair<Index, Index> emitCountOfEqual(Index key) const;

private:
  Index emitThreadInGrid() const;
  mlir::Value emitWarpMask() const;
  mlir::Value emitShuffle(mlir::Value value, Index lane, bool isButterfly) const;
  Values emitButterfly(Values partials, Index count, Merge merge) const;
  mlir::Value emitExchange(mlir::Value value, Index sourceWarp) const;

  Emitter &b;
  Index threads, blockThreads, threadInBlock, place;
};

/// Memory that the threads of a block share.
mlir::Value allocateShared(Emitter &b, int64_t count, mlir::Type elementType);

/// The threads that cover `width` columns in one step, up to `most`, a power of two.
Index emitTeamSize(Emitter &b, Index width, int64_t lanes, int64_t stepVectors, Index most);

/// The grid has a second dimension when its first cannot hold all the blocks.
Index emitBlockNumber(Emitter &b);

} // namespace sluice
