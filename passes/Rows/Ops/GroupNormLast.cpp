// Measures a group whose channels come after its positions.
#include "Rows/Ops/GroupNorm.h"

using namespace mlir;

namespace sluice::groupnorm {

/// Many channels are measured in blocks of this many, so that a tile still fits in cache.
constexpr int64_t blockChannels = 256;
/// With up to this many positions, groups are measured whole: statistics for each channel would
/// cost more than its elements.
constexpr int64_t maxFewPositions = 8;

void GroupNormEmitter::assignBlock(const StoredRow &target, Index block, Recipe recipe) const {
  if ((channels <= blockChannels).is(true))
    return assign(target, 0, channels, recipe);
  Index first = block * blockChannels;
  bool isEven = (channels % blockChannels).is(0);
  assign(target, first, isEven ? blockChannels : min(channels - first, blockChannels), recipe);
}

GroupNormEmitter::Tile GroupNormEmitter::tileAt(Index number) const {
  Index line = number / tilesInLine() * linesInTile(), first = number % tilesInLine() * tileRows;
  return {line, min(line + linesInTile(), saturatingProduct(outerSpace())), first,
          min(first + tileRows, lineLength())};
}

Row GroupNormEmitter::gatherGroup(Index sample, Index group, Index count, Index length) const {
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

void GroupNormEmitter::measureFewPositions(Condition isTaken) {
  Index count = select(isTaken, area, 0), length = count * groupSize;
  kernels.launch({select(isTaken, samples, 0), groups}, select(isTaken, kernels.groupBytes(), 0),
                 [&](ArrayRef<Index> place) {
                   measureGroup(place[0], place[1], gatherGroup(place[0], place[1], count, length));
                 });
}

void GroupNormEmitter::measureByTiles(Condition isTaken) {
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

void GroupNormEmitter::emitChannelsLast() {
  // If the size is known only at launch, both forms are emitted, and the one not taken gets no
  // rows.
  Condition hasFew = norm.grad ? false : area <= maxFewPositions;
  if (!hasFew.is(false))
    measureFewPositions(hasFew);
  if (!hasFew.is(true))
    measureByTiles(!hasFew);
  kernels.launch(ArrayRef(shape).drop_back(), kernels.groupBytes(), [&](ArrayRef<Index> position) {
    auto rowOf = [&](const Buffer &table) { return table.row(position[0]).asRow(b, channels); };
    handOver(position,
             {rowOf(dataScales), rowOf(centres), rowOf(slopes), rowOf(offsets), rowOf(gradSlopes)});
  });
}

void GroupNormEmitter::prefetchNextTile(Measure pass, const Tile &tile, Indices start,
                                        Index done) const {
  Index &position = start[start.size() - 2];
  position = position + tile.size() + (done + tile.size() * (pass % 2)) / 2;
  if (Value buffer = rows.bufferOf(pass < GradSum ? norm.input : norm.grad))
    Buffer(b, buffer).prefetch(start);
}

void GroupNormEmitter::measureTile(ArrayRef<Buffer> ofTiles, ArrayRef<Index> place,
                                   Index block) const {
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
  measure(GradSum,
          [&](const Indices &index, Real, Real total) { return total + readAt(norm.grad, index); });
  measure(GradByOffset, [&](const Indices &index, Real distance, Real total) {
    return fma(readAt(norm.grad, index), distance, total);
  });
}

void GroupNormEmitter::mergeTiles(ArrayRef<Buffer> ofTiles, Index sample, Index block,
                                  Index tiles) const {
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
    Real first = emitOrZero(b, type, area > 0, [&] {
                   return ofTiles.back().loadReal({sample, 0, channel});
                 }).to(wide);
    return (first + meanFrom(channel, first)).to(type);
  });
  assignBlock(measures[Residual].row(sample), block,
              [&](Index channel) { return meanFrom(channel, stored(centres, channel)).to(type); });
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

} // namespace sluice::groupnorm
