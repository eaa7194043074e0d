// Group and instance norms, and their gradients. Each channel is measured, the channels of a group
// are merged, and that gives every channel a linear function of its elements.
#include "Rows/Moments.h"
#include "Rows/RowLowering.h"

using namespace mlir;

namespace sluice {
namespace {

/// With channels last, this many positions are measured while they are in cache.
constexpr int64_t tileRows = 64;
/// Many channels are measured in blocks of this many, so that a tile still fits.
constexpr int64_t blockChannels = 256;
/// With up to this many positions, the measures of each channel would outweigh its elements.
constexpr int64_t maxFewPositions = 8;
/// With channels first, a group of up to this many elements is measured as a whole.
constexpr int64_t maxSmallGroup = 2048;

struct Norm {
  Value input, scale, bias = {};
  /// Null for the forward op.
  Value grad = {};
  std::optional<int64_t> groups;
  double eps;
  bool channelsLast;
  /// The further results: the statistics, or for each sample the gradients of scale and bias.
  ValueRange sides;
  bool givesVariance = false;
  Type resultType;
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
  GroupNormEmitter(KernelBuilder &kernels, const Norm &norm)
      : kernels(kernels), rows(kernels.rows), b(rows.emitter()), norm(norm),
        type(accumulationType(norm.resultType)), shape(rows.shapeOf(norm.input)),
        isLast(norm.channelsLast || shape.size() == 2), samples(shape.front()),
        channels(isLast ? shape.back() : shape[1]),
        space(ArrayRef(shape).slice(isLast ? 1 : 2, shape.size() - 2)),
        area(saturatingProduct(space)), groups(norm.groups ? Index(*norm.groups) : channels),
        groupSize(norm.groups ? channels / groups : 1), centres(allocateTable()),
        slopes(allocateTable()), offsets(allocateTable()), gradSlopes(allocateTable()) {
    while (measures.size() < (norm.grad ? 4U : 2U))
      measures.push_back(allocateTable());
    for (Value side : norm.sides)
      sides.push_back(kernels.bufferFor(side));
  }

  void emit() {
    if (isLast)
      emitChannelsLast();
    else
      emitChannelsFirst();
  }

private:
  using Recipe = function_ref<Real(Index)>;

  struct Coefficients {
    Row centre, slope, offset, gradSlope;
  };

  Buffer allocateTable() { return kernels.temporary({samples, channels}, type); }
  Real zero() const { return Real::constant(b, type, 0); }
  Real read(const Row &row, Index column) const { return Real::widened(b, row.at(column)); }
  Real readIf(Condition exists, function_ref<Real()> read) const {
    return {b,
            emitIf(b, exists, [&] { return Values{read()}; }, [&] { return Values{zero()}; })[0]};
  }

  void assign(const StoredRow &target, Index first, Index count, Recipe recipe) const {
    writeSpan(b, target, first, count, {b, channels, recipe});
  }

  void assignBlock(const StoredRow &target, Index block, Recipe recipe) const {
    if ((channels <= blockChannels).is(true))
      return assign(target, 0, channels, recipe);
    Index first = block * blockChannels;
    bool isEven = (channels % blockChannels).is(0);
    assign(target, first, isEven ? blockChannels : min(channels - first, blockChannels), recipe);
  }

  /// A group stays in cache from its first reading to its result.
  void emitChannelsFirst() {
    Condition isSmall = norm.grad ? false : saturatingProduct({groupSize, area}) <= maxSmallGroup;
    Index smallSize = select(isSmall, groupSize, 0);
    kernels.launch({samples, groups}, kernels.groupBytes(), [&](ArrayRef<Index> group) {
      Index sample = group[0], first = group[1] * groupSize;
      emitBranches(
          b, isSmall,
          [&] { measureGroup(sample, group[1], flatten(norm.input, {sample, first}, smallSize)); },
          [&] {
            emitFor(b, first, first + groupSize, [&](Index each) { measureChannel(sample, each); });
            mergeGroup(sample, group[1]);
          });
      emitFor(b, first, first + groupSize,
              [&](Index channel) { handOverChannel(sample, channel); });
    });
  }

  /// As the one row `x`, where its channels are too short to pay for a reduction each.
  void measureGroup(Index sample, Index group, const Row &x) const {
    Moments found = findMoments(b, x, type);
    assign(centres.row(sample), group * groupSize, groupSize, [&](Index) { return found.rounded; });
    finishGroup(sample, group, found.rounded, found.spread * shareOf(b, type, x.width()),
                [&](Index) { return -found.residual; });
  }

  /// Of the forward op. `centreOffset` is how far a channel's centre is from the group's mean.
  void finishGroup(Index sample, Index group, Real mean, Real variance, Recipe centreOffset) const {
    Real rstd = inverseRoot(variance, norm.eps);
    Row scale = norm.scale ? rows.row(norm.scale, {}) : Row();
    Row bias = norm.bias ? rows.row(norm.bias, {}) : Row();
    auto slopeOf = [&](Index channel) { return scale ? rstd * read(scale, channel) : rstd; };
    assign(slopes.row(sample), group * groupSize, groupSize, slopeOf);
    assign(offsets.row(sample), group * groupSize, groupSize, [&](Index channel) {
      Real offset = centreOffset(channel), slope = slopeOf(channel);
      return bias ? fma(offset, slope, read(bias, channel)) : offset * slope;
    });
    if (sides.empty())
      return;
    sides[0].store({sample, group}, mean);
    sides[1].store({sample, group}, norm.givesVariance ? variance : rstd);
  }

  void handOverChannel(Index sample, Index channel) const {
    Indices at{sample, channel};
    auto constantOf = [&](const Buffer &table) { return Row::splat(b, 1, table.loadReal(at)); };
    Coefficients own{constantOf(centres), constantOf(slopes), constantOf(offsets),
                     norm.grad ? constantOf(gradSlopes) : Row()};
    ArrayRef<Index> outer = ArrayRef(space).drop_back();
    emitFor(b, 0, select(area > 0, saturatingProduct(outer), 0), [&](Index number) {
      Indices position(at);
      position.append(delinearize(number, outer));
      handOver(position, own);
    });
  }

  /// All of `count` channels from `at` on, as one row in memory.
  Row flatten(Value tensor, ArrayRef<Index> at, Index count) const {
    Indices start(at), extents{count};
    start.resize(shape.size() - 1, 0);
    extents.append(space.begin(), space.end() - 1);
    return rows.joinRows(tensor, start, extents);
  }

  void measureChannel(Index sample, Index channel) const {
    Indices at{sample, channel};
    Row x = flatten(norm.input, at, 1), grad = norm.grad ? flatten(norm.grad, at, 1) : Row();
    auto gradAt = [&](Index element) { return read(grad, element); };
    Moments found = findMoments(b, x, type, grad ? Recipe(gradAt) : nullptr);
    centres.store(at, found.rounded);
    Reals values{found.residual, found.spread, found.weight, found.weightedDistance};
    for (auto [table, value] : llvm::zip_first(measures, values))
      table.store(at, value);
  }

  /// Adjacent positions of a sample: a piece of one line of its last axis, or several short lines.
  struct Tile {
    Index firstLine, endLine, first, end;

    Index size() const { return (endLine - firstLine) * (end - first); }
  };

  ArrayRef<Index> outerSpace() const { return ArrayRef(space).drop_back(space.empty() ? 0 : 1); }
  Index lineLength() const { return space.empty() ? 1 : space.back(); }
  Index linesInTile() const { return max(tileRows / lineLength(), 1); }
  Index tilesInLine() const { return divideCeil(lineLength(), tileRows); }

  Tile tileAt(Index number) const {
    Index line = number / tilesInLine() * linesInTile(), first = number % tilesInLine() * tileRows;
    return {line, min(line + linesInTile(), saturatingProduct(outerSpace())), first,
            min(first + tileRows, lineLength())};
  }

  /// Each position's part of a group, end to end in scratch. `count` is the area, or 0.
  Row gatherGroup(Index sample, Index group, Index count, Index length) const {
    Index first = group * groupSize;
    auto rowAt = [&](Index number) {
      Indices position{sample};
      position.append(delinearize(number, space));
      return rows.row(norm.input, position);
    };
    Type stored = elementTypeOf(norm.input);
    if (count.is(1))
      return rows.keep(rowAt(0).shifted(first, groupSize), stored);
    StoredRow scratch = allocateScratch(b, length, stored);
    emitFor(b, 0, count, [&](Index number) {
      Index start = number * groupSize;
      writeSpan(b, scratch, start, groupSize, rowAt(number).shifted(first - start, length));
    });
    return scratch.asRow(b, length);
  }

  void measureFewPositions(Condition isTaken) {
    Index count = select(isTaken, area, 0), length = count * groupSize;
    kernels.launch({select(isTaken, samples, 0), groups}, select(isTaken, kernels.groupBytes(), 0),
                   [&](ArrayRef<Index> place) {
                     measureGroup(place[0], place[1],
                                  gatherGroup(place[0], place[1], count, length));
                   });
  }

  void measureByTiles(Condition isTaken) {
    Index taken = select(isTaken, samples, 0), blocks = divideCeil(channels, blockChannels);
    Index tiles = divideCeil(saturatingProduct(outerSpace()), linesInTile()) * tilesInLine();
    // The measures, then the centres.
    SmallVector<Buffer> ofTiles;
    while (ofTiles.size() <= measures.size())
      ofTiles.push_back(kernels.temporary({taken, tiles, channels}, type));
    Index inputBytes = select(isTaken, rows.bytesOf(norm.input) * (norm.grad ? 2 : 1), 0);
    kernels.launch({taken, blocks, tiles}, inputBytes, [&](ArrayRef<Index> place) {
      measureTile(ofTiles, {place[0], place[2]}, place[1]);
    });
    Index tableBytes = saturatingProduct({taken, channels, 8 * elementBytes(type)});
    kernels.launch({taken, blocks}, saturatingProduct({tableBytes / 4, tiles + 1}),
                   [&](ArrayRef<Index> place) { mergeTiles(ofTiles, place[0], place[1], tiles); });
    kernels.launch({taken, groups}, min(tableBytes + 1, kernels.groupBytes()),
                   [&](ArrayRef<Index> group) { mergeGroup(group[0], group[1]); });
  }

  /// A group is spread over all of a sample, so the input is read twice.
  void emitChannelsLast() {
    // Where only the launch can tell, the form that is not taken gets no rows.
    Condition hasFew = norm.grad ? false : area <= maxFewPositions;
    if (!hasFew.is(false))
      measureFewPositions(hasFew);
    if (!hasFew.is(true))
      measureByTiles(!hasFew);
    kernels.launch(
        ArrayRef(shape).drop_back(), kernels.groupBytes(), [&](ArrayRef<Index> position) {
          auto rowOf = [&](const Buffer &table) {
            return table.row(position[0]).asRow(b, channels);
          };
          handOver(position, {rowOf(centres), rowOf(slopes), rowOf(offsets), rowOf(gradSlopes)});
        });
  }

  /// Each of a tensor's two passes over a tile fetches half of the next, so memory is never idle.
  /// This takes the positions to be adjacent in memory.
  void prefetchNextTile(Measure pass, const Tile &tile, Indices start, Index done) const {
    Index &position = start[start.size() - 2];
    position = position + tile.size() + (done + tile.size() * (pass % 2)) / 2;
    if (Value buffer = rows.bufferOf(pass < GradSum ? norm.input : norm.grad))
      Buffer(b, buffer).prefetch(start);
  }

  /// A tile's centre is its first element.
  void measureTile(ArrayRef<Buffer> ofTiles, ArrayRef<Index> place, Index block) const {
    Tile tile = tileAt(place[1]);
    auto indexOf = [&](Index line, Index step, Index channel) {
      Indices index{place[0]};
      index.append(delinearize(line, outerSpace()));
      if (!space.empty())
        index.push_back(step);
      index.push_back(channel);
      return index;
    };
    auto readAt = [&](Value tensor, ArrayRef<Index> index) {
      return Real::widened(b, rows.element(tensor, index));
    };
    auto centreOf = [&](Index channel) {
      return readAt(norm.input, indexOf(tile.firstLine, tile.first, channel));
    };
    assignBlock(ofTiles.back().row(place), block, centreOf);
    using Step = function_ref<Real(const Indices &index, Real distance, Real total)>;
    auto measure = [&](Measure which, Step add) {
      assignBlock(ofTiles[which].row(place), block, [&](Index channel) {
        Real centre = centreOf(channel), residual;
        if (which != Residual)
          residual = ofTiles[Residual].loadReal({place[0], place[1], channel});
        Real sum = emitFold(tile.firstLine, tile.endLine, zero(), [&](Index line, Real before) {
          return emitFold(tile.first, tile.end, before, [&](Index step, Real total) {
            Index done = (line - tile.firstLine) * lineLength() + (step - tile.first);
            prefetchNextTile(which, tile, indexOf(tile.firstLine, tile.first, channel), done);
            Indices index = indexOf(line, step, channel);
            return add(index, readAt(norm.input, index) - centre - residual, total);
          });
        });
        return which == Residual ? sum * shareOf(b, type, tile.size()) : sum;
      });
    };
    measure(Residual, [&](const Indices &, Real distance, Real total) { return total + distance; });
    measure(Spread, [&](const Indices &, Real distance, Real total) {
      return fma(distance, distance, total);
    });
    if (!norm.grad)
      return;
    measure(GradSum, [&](const Indices &index, Real, Real total) {
      return total + readAt(norm.grad, index);
    });
    measure(GradByOffset, [&](const Indices &index, Real distance, Real total) {
      return fma(readAt(norm.grad, index), distance, total);
    });
  }

  /// In f64, since a large image has too many tiles for one chain of f32 sums.
  void mergeTiles(ArrayRef<Buffer> ofTiles, Index sample, Index block, Index tiles) const {
    Type wide = b.getF64Type();
    // `term` gets the distance of a tile's mean from `centre + residual`, its size, and its
    // measures.
    using Term = function_ref<Real(Real distance, Real size, function_ref<Real(size_t)> of)>;
    auto sumOver = [&](Index channel, Real centre, Real residual, Term term) {
      return emitFold(0, tiles, Real::constant(b, wide, 0), [&](Index tile, Real total) {
        auto of = [&](size_t measure) {
          return ofTiles[measure].loadReal({sample, tile, channel}).to(wide);
        };
        Real distance = of(measures.size()) - centre + of(Residual) - residual;
        return total + term(distance, Real::fromIndex(b, wide, tileAt(tile).size()), of);
      });
    };
    auto meanFrom = [&](Index channel, Real centre) {
      return sumOver(channel, centre, 0,
                     [](Real distance, Real size, auto) { return distance * size; }) *
             shareOf(b, wide, max(area, 1));
    };
    auto stored = [&](const Buffer &table, Index channel) {
      return table.loadReal({sample, channel}).to(wide);
    };
    assignBlock(centres.row(sample), block, [&](Index channel) {
      Real first =
          readIf(area > 0, [&] { return ofTiles.back().loadReal({sample, 0, channel}); }).to(wide);
      return (first + meanFrom(channel, first)).to(type);
    });
    assignBlock(measures[Residual].row(sample), block, [&](Index channel) {
      return meanFrom(channel, stored(centres, channel)).to(type);
    });
    for (size_t which = Spread; which < measures.size(); ++which)
      assignBlock(measures[which].row(sample), block, [&](Index channel) {
        auto term = [&](Real distance, Real size, function_ref<Real(size_t)> of) {
          if (which == GradSum)
            return of(GradSum);
          return fma(distance, which == Spread ? size * distance : of(GradSum), of(which));
        };
        return sumOver(channel, stored(centres, channel), stored(measures[Residual], channel), term)
            .to(type);
      });
  }

  void mergeGroup(Index sample, Index group) const {
    Index first = group * groupSize;
    auto of = [&](Measure which, Index channel) {
      return measures[which].loadReal({sample, channel});
    };
    auto meanOf = [&](Recipe term) {
      Real sum = sumColumns(b, groupSize, type,
                            [&](Index member, Real total) { return total + term(member + first); });
      return sum / Real::fromIndex(b, type, groupSize);
    };
    Real origin = readIf(groupSize > 0, [&] { return centres.loadReal({sample, first}); });
    auto centreAt = [&](Index channel) { return centres.loadReal({sample, channel}) - origin; };
    Real mean = meanOf([&](Index channel) { return centreAt(channel) + of(Residual, channel); });
    mean = select(groupSize > 0, mean, 0);
    // How far a channel's centre and its mean are from the group's mean.
    auto centreOffset = [&](Index channel) { return centreAt(channel) - mean; };
    auto meanOffset = [&](Index channel) { return centreOffset(channel) + of(Residual, channel); };
    Real share = shareOf(b, type, area);
    Real variance = meanOf([&](Index channel) {
      Real offset = meanOffset(channel);
      return fma(offset, offset, of(Spread, channel) * share);
    });
    if (!norm.grad)
      return finishGroup(sample, group, origin + mean, variance, centreOffset);

    Real rstd = inverseRoot(variance, norm.eps);
    Row scale = norm.scale ? rows.keptRow(norm.scale, {}) : Row();
    auto scaled = [&](Real value, Index channel) {
      return scale ? value * read(scale, channel) : value;
    };
    auto assignSpan = [&](const Buffer &table, Recipe recipe) {
      assign(table.row(sample), first, groupSize, recipe);
    };
    auto scaleGrad = [&](Index channel) {
      Real offset = meanOffset(channel), sum = of(GradSum, channel);
      return fma(offset, sum, of(GradByOffset, channel)) * rstd;
    };
    Real level =
        meanOf([&](Index channel) { return scaled(of(GradSum, channel), channel); }) * share;
    Real tilt = meanOf([&](Index channel) { return scaled(scaleGrad(channel), channel); }) * share;
    Real slope = -(tilt * rstd * rstd), shift = -(level * rstd);
    assignSpan(gradSlopes, [&](Index channel) { return scaled(rstd, channel); });
    assignSpan(slopes, [&](Index) { return slope; });
    assignSpan(offsets, [&](Index channel) { return fma(centreOffset(channel), slope, shift); });
    // With no positions there is nothing to sum, and `rstd` is NaN.
    assignSpan(sides[0], [&](Index channel) { return select(area > 0, scaleGrad(channel), 0); });
    assignSpan(sides[1], [&](Index channel) { return of(GradSum, channel); });
  }

  void handOver(ArrayRef<Index> position, const Coefficients &own) const {
    Row x = rows.row(norm.input, position),
        grad = norm.grad ? rows.row(norm.grad, position) : Row();
    kernels.handOver(position, {b, shape.back(), [=, this](Index column) {
                                  Real distance = read(x, column);
                                  distance = distance - read(own.centre, column);
                                  Real slope = read(own.slope, column);
                                  Real value = fma(distance, slope, read(own.offset, column));
                                  if (grad)
                                    value =
                                        fma(read(grad, column), read(own.gradSlope, column), value);
                                  return value.to(norm.resultType);
                                }});
  }

  KernelBuilder &kernels;
  RowBuilder &rows;
  Emitter &b;
  const Norm &norm;
  Type type;
  Indices shape;
  bool isLast;
  Index samples, channels;
  Indices space;
  Index area, groups, groupSize;
  /// All are `[samples, channels]`. A result is `(x - centre) * slope + offset + grad * gradSlope`.
  Buffer centres, slopes, offsets, gradSlopes;
  SmallVector<Buffer, 4> measures, sides;
};

template <typename Op>
struct GroupNormLowering : RowLowering<GroupNormLowering<Op>, Op> {
  using Base = RowLowering<GroupNormLowering<Op>, Op>;
  using Base::Base, Base::op;

  static RowCost cost(Op) { return RowCost::Leads; }
  static RowAccess access(Op, OpOperand &) { return {Reach::Repeated}; }

  void emitKernels(KernelBuilder &kernels) {
    Norm norm{.input = op.getInput(),
              .scale = op.getScale(),
              .groups = op.getGroups(),
              .eps = op.getEps(),
              .channelsLast = op.getChannelsLast(),
              .sides = op->getResults().drop_front(),
              .resultType = elementTypeOf(op.getResult())};
    if constexpr (std::is_same_v<Op, GroupNormGradOp>) {
      norm.grad = op.getGrad();
    } else {
      norm.bias = op.getBias();
      norm.givesVariance = op.getVariance();
    }
    GroupNormEmitter(kernels, norm).emit();
  }
};

} // namespace

void registerGroupNormRows(DialectRegistry &registry) {
  attachRowLowerings<SluiceDialect, GroupNormLowering<GroupNormOp>,
                     GroupNormLowering<InstanceNormOp>, GroupNormLowering<GroupNormGradOp>>(
      registry);
}

} // namespace sluice
