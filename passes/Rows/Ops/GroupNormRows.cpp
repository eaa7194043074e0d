// Group and instance norms, and their gradients. Each channel is measured, the channels of a group
// are merged, and that gives every channel a linear function of its elements.
#include "Rows/Moments.h"
#include "Rows/RowLowering.h"

using namespace mlir;

namespace sluice {
namespace {

/// With channels last, this many positions are measured while they are in cache.
constexpr int64_t tileRows = 64;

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

  /// A group stays in cache from its first reading to its result.
  void emitChannelsFirst() {
    kernels.launch({samples, groups}, kernels.groupBytes(), [&](ArrayRef<Index> group) {
      Index sample = group[0], first = group[1] * groupSize;
      emitFor(b, first, first + groupSize, [&](Index channel) { measureChannel(sample, channel); });
      mergeGroup(sample, group[1]);
      emitFor(b, first, first + groupSize, [&](Index channel) {
        Indices at{sample, channel};
        auto constantOf = [&](const Buffer &table) { return Row::splat(b, 1, table.loadReal(at)); };
        Coefficients own{constantOf(centres), constantOf(slopes), constantOf(offsets),
                         norm.grad ? constantOf(gradSlopes) : Row()};
        forEachRow(at, [&](Index, ArrayRef<Index> position) { handOver(position, own); });
      });
    });
  }

  void forEachRow(ArrayRef<Index> channel, function_ref<void(Index, ArrayRef<Index>)> visit) const {
    ArrayRef<Index> outer = ArrayRef(space).drop_back();
    emitFor(b, 0, select(area > 0, saturatingProduct(outer), 0), [&](Index number) {
      Indices position(channel);
      position.append(delinearize(number, outer));
      visit(number, position);
    });
  }

  /// All of a channel as one row in memory.
  Row flatten(Value tensor, ArrayRef<Index> channel) const {
    if (space.size() == 1)
      return rows.keptRow(tensor, channel);
    StoredRow scratch = allocateScratch(b, area, elementTypeOf(tensor));
    forEachRow(channel, [&](Index number, ArrayRef<Index> position) {
      Index start = number * space.back();
      writeSpan(b, scratch, start, space.back(),
                rows.row(tensor, position).shifted(0 - start, area));
    });
    return scratch.asRow(b, area);
  }

  /// Memory would otherwise be idle while a channel is measured. This takes its rows to be
  /// adjacent.
  void prefetchNextChannel(Value tensor, Index sample, Index channel, Index element) const {
    Indices index(shape.size(), 0);
    index[0] = sample;
    index[1] = channel + 1;
    index.back() = element;
    if (Value buffer = rows.bufferOf(tensor))
      Buffer(b, buffer).prefetch(index);
  }

  void measureChannel(Index sample, Index channel) const {
    Indices at{sample, channel};
    Row x = flatten(norm.input, at), grad = norm.grad ? flatten(norm.grad, at) : Row();
    Mean mean = findMean(b, x, type);
    Reals sums = reduceColumns(b, area, Reals(measures.size() - 1, zero()),
                               [&](Index element, ArrayRef<Real> totals) {
                                 prefetchNextChannel(norm.input, sample, channel, element);
                                 Real distance = read(x, element) - mean.rounded - mean.residual;
                                 Reals next{fma(distance, distance, totals[0])};
                                 if (grad)
                                   next.append({totals[1] + read(grad, element),
                                                fma(read(grad, element), distance, totals[2])});
                                 return next;
                               });
    centres.store(at, mean.rounded);
    measures[Residual].store(at, mean.residual);
    for (auto [table, sum] : llvm::zip_equal(llvm::drop_begin(measures), sums))
      table.store(at, sum);
  }

  /// A group is spread over all of a sample, so the input is read twice.
  void emitChannelsLast() {
    Index line = space.empty() ? 1 : space.back(), tilesInLine = divideCeil(line, tileRows);
    ArrayRef<Index> outer = ArrayRef(space).drop_back(space.empty() ? 0 : 1);
    Index tiles = saturatingProduct(outer) * tilesInLine;
    SmallVector<Buffer> ofTiles;
    while (ofTiles.size() < measures.size())
      ofTiles.push_back(kernels.temporary({samples, tiles, channels}, type));
    auto firstOf = [&](Index tile) { return tile % tilesInLine * tileRows; };
    auto sizeOf = [&](Index tile) { return min(line - firstOf(tile), tileRows); };

    Index inputBytes = rows.bytesOf(norm.input) * (norm.grad ? 2 : 1);
    kernels.launch({samples, tiles}, inputBytes, [&](ArrayRef<Index> tile) {
      Indices position{tile[0]};
      position.append(delinearize(tile[1] / tilesInLine, outer));
      measureTile(ofTiles, tile, position, firstOf(tile[1]), sizeOf(tile[1]));
    });
    Index tableBytes = saturatingProduct({samples, channels, 8 * elementBytes(type)});
    kernels.launch(samples, saturatingProduct({tableBytes / 4, tiles + 1}),
                   [&](ArrayRef<Index> sample) { mergeTiles(ofTiles, sample[0], tiles, sizeOf); });
    kernels.launch({samples, groups}, min(tableBytes + 1, kernels.groupBytes()),
                   [&](ArrayRef<Index> group) { mergeGroup(group[0], group[1]); });
    kernels.launch(
        ArrayRef(shape).drop_back(), kernels.groupBytes(), [&](ArrayRef<Index> position) {
          auto rowOf = [&](const Buffer &table) {
            return table.row(position[0]).asRow(b, channels);
          };
          handOver(position, {rowOf(centres), rowOf(slopes), rowOf(offsets), rowOf(gradSlopes)});
        });
  }

  /// With channels last, a channel's centre is its first element.
  Real firstElement(Index sample, Index channel) const {
    Indices index(shape.size(), 0);
    index.front() = sample;
    index.back() = channel;
    return Real::widened(b, rows.element(norm.input, index));
  }

  void measureTile(ArrayRef<Buffer> ofTiles, ArrayRef<Index> tile, const Indices &line, Index first,
                   Index size) const {
    auto indexOf = [&](Index step, Index channel) {
      Indices index = line;
      if (!space.empty())
        index.push_back(first + step);
      index.push_back(channel);
      return index;
    };
    auto readAt = [&](Value tensor, Index step, Index channel) {
      return Real::widened(b, rows.element(tensor, indexOf(step, channel)));
    };
    using Step = function_ref<Real(Index step, Index channel, Real distance, Real total)>;
    auto measure = [&](Measure which, Step add) {
      assign(ofTiles[which].row(tile), 0, channels, [&](Index channel) {
        Real centre = firstElement(tile[0], channel), residual;
        if (which != Residual)
          residual = ofTiles[Residual].loadReal({tile[0], tile[1], channel});
        Real sum = emitFold(0, size, zero(), [&](Index step, Real total) {
          return add(step, channel, readAt(norm.input, step, channel) - centre - residual, total);
        });
        return which == Residual ? sum / Real::fromIndex(b, type, size) : sum;
      });
    };
    measure(Residual, [&](Index, Index, Real distance, Real total) { return total + distance; });
    measure(Spread, [&](Index step, Index channel, Real distance, Real total) {
      if (Value buffer = rows.bufferOf(norm.input))
        Buffer(b, buffer).prefetch(indexOf(step + size, channel));
      return fma(distance, distance, total);
    });
    if (!norm.grad)
      return;
    measure(GradSum, [&](Index step, Index channel, Real, Real total) {
      return total + readAt(norm.grad, step, channel);
    });
    measure(GradByOffset, [&](Index step, Index channel, Real distance, Real total) {
      return fma(readAt(norm.grad, step, channel), distance, total);
    });
  }

  void mergeTiles(ArrayRef<Buffer> ofTiles, Index sample, Index tiles,
                  function_ref<Index(Index)> sizeOf) const {
    assign(centres.row(sample), 0, channels, [&](Index channel) {
      return readIf(area > 0, [&] { return firstElement(sample, channel); });
    });
    for (size_t which = 0; which < measures.size(); ++which)
      assign(measures[which].row(sample), 0, channels, [&](Index channel) {
        Real overall = which == Residual ? zero() : measures[Residual].loadReal({sample, channel});
        Real sum = emitFold(0, tiles, zero(), [&](Index tile, Real total) {
          auto of = [&](size_t measure) {
            return ofTiles[measure].loadReal({sample, tile, channel});
          };
          Real size = Real::fromIndex(b, type, sizeOf(tile)), distance = of(Residual) - overall;
          if (which == Residual)
            return fma(size, distance, total);
          if (which == GradSum)
            return total + of(GradSum);
          return total + fma(distance, which == Spread ? size * distance : of(GradSum), of(which));
        });
        return which == Residual ? sum / Real::fromIndex(b, type, max(area, 1)) : sum;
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
    Real rstd = inverseRoot(variance, norm.eps);

    Row scale = norm.scale ? rows.keptRow(norm.scale, {}) : Row();
    auto scaled = [&](Real value, Index channel) {
      return scale ? value * read(scale, channel) : value;
    };
    auto assignSpan = [&](const Buffer &table, Recipe recipe) {
      assign(table.row(sample), first, groupSize, recipe);
    };
    if (!norm.grad) {
      Row bias = norm.bias ? rows.row(norm.bias, {}) : Row();
      assignSpan(slopes, [&](Index channel) { return scaled(rstd, channel); });
      assignSpan(offsets, [&](Index channel) {
        Real offset = centreOffset(channel), slope = scaled(rstd, channel);
        return bias ? fma(offset, slope, read(bias, channel)) : offset * slope;
      });
      if (!sides.empty()) {
        sides[0].store({sample, group}, origin + mean);
        sides[1].store({sample, group}, norm.givesVariance ? variance : rstd);
      }
      return;
    }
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

  struct Coefficients {
    Row centre, slope, offset, gradSlope;
  };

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
