// Group and instance norms, and their gradients. Each channel is measured, the channels of a group
// are merged, and that gives every channel a linear function of its elements.
#pragma once

#include "Rows/KernelBuilder.h"
#include "Rows/Moments.h"

namespace sluice::groupnorm {

/// With channels last, this many positions are measured while they are in cache.
constexpr int64_t tileRows = 64;

struct Norm {
  mlir::Value input, scale, bias = {};
  /// Null for the forward op.
  mlir::Value grad = {};
  std::optional<int64_t> groups;
  double eps;
  bool channelsLast;
  /// The further results: the statistics, or for each sample the gradients of scale and bias.
  mlir::ValueRange sides;
  bool givesVariance = false;
  mlir::Type resultType;
  bool isForGpu;
};

/// What is measured of a channel or a tile. Each is a row of channels.
enum Measure : uint8_t {
  Residual,     ///< The mean, less the channel's centre.
  Spread,       ///< The sum of squared distances from the mean.
  GradSum,      ///< The sum of the incoming gradient,
  GradByOffset, ///< and of that times the distance from the mean.
};

class GroupNormEmitter {
public:
  GroupNormEmitter(KernelBuilder &kernels, const Norm &norm);

  void emit();

private:
  using Recipe = llvm::function_ref<Real(Index)>;

  struct Coefficients {
    Row scale, centre, slope, offset, gradSlope;
  };
  /// A group's mean is `origin + mean`.
  struct Merged {
    Real origin, mean, variance;
  };

  Buffer allocateTable() { return kernels.temporary({samples, channels}, type); }
  Real zero() const { return Real::constant(b, type, 0); }
  void assign(const StoredRow &target, Index first, Index count, Recipe recipe) const;
  void assignBlock(const StoredRow &target, Index block, Recipe recipe) const;
  /// A group stays in cache from its first reading to its result.
  void emitChannelsFirst();
  /// Measures a whole group as the single row `x`. For channels too short to be worth a reduction
  /// each.
  void measureGroup(Index sample, Index group, const Row &x) const;
  /// Stores the forward op's coefficients and statistics for one group. `centreOffset` is how far a
  /// channel's centre is from the group's mean.
  void finishGroup(Index sample, Index group, Real mean, Real variance, Real dataScale,
                   Recipe centreOffset) const;
  void measureSmallGroup(Index sample, Index group, Index size) const;
  void emitStages(Condition isSmall);
  Coefficients coefficientsOf(Index sample, Index channel) const;
  void handOverChannel(Index sample, Index channel) const;
  /// All of `count` channels from `at` on, as one row in memory.
  Row flatten(mlir::Value tensor, llvm::ArrayRef<Index> at, Index count) const;
  void measureChannel(Index sample, Index channel) const;
  /// Adjacent positions of a sample: a piece of one line of its last axis, or several short lines.
  struct Tile {
    Index firstLine, endLine, first, end;

    Index size() const { return (endLine - firstLine) * (end - first); }
  };

  llvm::ArrayRef<Index> outerSpace() const {
    return llvm::ArrayRef(space).drop_back(space.empty() ? 0 : 1);
  }
  Index lineLength() const { return space.empty() ? 1 : space.back(); }
  Index linesInTile() const { return max(tileRows / lineLength(), 1); }
  Index tilesInLine() const { return divideCeil(lineLength(), tileRows); }

  Tile tileAt(Index number) const;
  /// Copies the group's channels at each position into scratch, end to end. `count` is the number
  /// of positions, or 0 if this form is not taken.
  Row gatherGroup(Index sample, Index group, Index count, Index length) const;
  void measureFewPositions(Condition isTaken);
  void measureByTiles(Condition isTaken);
  /// A group is spread over all of a sample, so the input is read twice.
  void emitChannelsLast();
  /// Each of a tensor's two passes over a tile fetches half of the next, so memory is never idle.
  /// This takes the positions to be adjacent in memory.
  void prefetchNextTile(Measure pass, const Tile &tile, Indices start, Index done) const;
  /// A tile's centre is its first element.
  void measureTile(llvm::ArrayRef<Buffer> ofTiles, llvm::ArrayRef<Index> place, Index block) const;
  /// In f64, since a large image has too many tiles for one chain of f32 sums.
  void mergeTiles(llvm::ArrayRef<Buffer> ofTiles, Index sample, Index block, Index tiles) const;
  /// The mean of `term` over a group's channels.
  Real meanOver(Index group, Recipe term) const;
  Merged mergeChannels(Index sample, Index group) const;
  /// For a group whose squares left the range of floats. It is slow, but little code.
  void measureScaledChannel(Index sample, Index channel, Real dataScale) const;
  void mergeGroup(Index sample, Index group) const;
  void handOver(llvm::ArrayRef<Index> position, const Coefficients &own) const;
  KernelBuilder &kernels;
  RowBuilder &rows;
  Emitter &b;
  const Norm &norm;
  mlir::Type type;
  Rescaling rescaling;
  Indices shape;
  bool hasChannelsLast;
  Index samples, channels;
  Indices space;
  Index area, groups, groupSize;
  /// All are `[samples, channels]`. A result is `(x * scale - centre) * slope + offset`, and a
  /// gradient is that plus `grad * gradSlope`, times `scale`. The scale is that of a `Rescaling`.
  Buffer dataScales, centres, slopes, offsets, gradSlopes;
  llvm::SmallVector<Buffer, 4> measures, sides;
};

} // namespace sluice::groupnorm
