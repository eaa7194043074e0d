// The part of a group norm that both layouts share: merges the channels' statistics, and derives
// each channel's slope and offset.
#include "Rows/Ops/GroupNorm.h"

using namespace mlir;

namespace sluice::groupnorm {

GroupNormEmitter::GroupNormEmitter(KernelBuilder &kernels, const Norm &norm)
    : kernels(kernels), rows(kernels.rows), b(rows.emitter()), norm(norm),
      type(accumulationType(norm.resultType)), rescaling(type, norm.eps),
      shape(rows.shapeOf(norm.input)), hasChannelsLast(norm.channelsLast || shape.size() == 2),
      samples(shape.front()), channels(hasChannelsLast ? shape.back() : shape[1]),
      space(ArrayRef(shape).slice(hasChannelsLast ? 1 : 2, shape.size() - 2)),
      area(saturatingProduct(space)), groups(norm.groups ? Index(*norm.groups) : channels),
      groupSize(norm.groups ? channels / groups : 1), dataScales(allocateTable()),
      centres(allocateTable()), slopes(allocateTable()), offsets(allocateTable()),
      gradSlopes(allocateTable()) {
  while (measures.size() < (norm.grad ? 4U : 2U))
    measures.push_back(allocateTable());
  for (Value side : norm.sides)
    sides.push_back(kernels.bufferFor(side));
}

void GroupNormEmitter::emit() {
  if (hasChannelsLast)
    emitChannelsLast();
  else
    emitChannelsFirst();
}

void GroupNormEmitter::assign(const StoredRow &target, Index first, Index count,
                              Recipe recipe) const {
  writeSpan(b, target, first, count, {b, channels, recipe});
}

void GroupNormEmitter::measureGroup(Index sample, Index group, const Row &x) const {
  Moments found = findMoments(b, x, type, rescaling);
  assign(centres.row(sample), group * groupSize, groupSize, [&](Index) { return found.rounded; });
  finishGroup(sample, group, found.rounded, found.spread * shareOf(b, type, x.width()), found.scale,
              [&](Index) { return -found.residual; });
}

void GroupNormEmitter::finishGroup(Index sample, Index group, Real mean, Real variance,
                                   Real dataScale, Recipe centreOffset) const {
  Real rstd = rescaling.inverseRoot(variance, dataScale);
  assign(dataScales.row(sample), group * groupSize, groupSize, [&](Index) { return dataScale; });
  Row scale = norm.scale ? rows.row(norm.scale, {}) : Row();
  Row bias = norm.bias ? rows.row(norm.bias, {}) : Row();
  auto slopeOf = [&](Index channel) { return scale ? rstd * scale.realAt(channel) : rstd; };
  assign(slopes.row(sample), group * groupSize, groupSize, slopeOf);
  assign(offsets.row(sample), group * groupSize, groupSize, [&](Index channel) {
    Real offset = centreOffset(channel), slope = slopeOf(channel);
    return bias ? fma(offset, slope, bias.realAt(channel)) : offset * slope;
  });
  if (sides.empty())
    return;
  sides[0].store({sample, group}, mean / dataScale);
  sides[1].store({sample, group},
                 norm.givesVariance ? variance / dataScale / dataScale : rstd * dataScale);
}

Real GroupNormEmitter::meanOver(Index group, Recipe term) const {
  Index first = group * groupSize;
  Real sum = sumColumns(b, groupSize, type,
                        [&](Index member, Real total) { return total + term(member + first); });
  return sum / Real::fromIndex(b, type, groupSize);
}

GroupNormEmitter::Merged GroupNormEmitter::mergeChannels(Index sample, Index group) const {
  Real origin = emitOrZero(b, type, groupSize > 0,
                           [&] { return centres.loadReal({sample, group * groupSize}); });
  auto meanFrom = [&](Real mean, Index channel) {
    Real offset = centres.loadReal({sample, channel}) - origin - mean;
    return offset + measures[Residual].loadReal({sample, channel});
  };
  Real mean = meanOver(group, [&](Index channel) { return meanFrom(0, channel); });
  mean = select(groupSize > 0, mean, 0);
  Real share = shareOf(b, type, area);
  return {origin, mean, meanOver(group, [&](Index channel) {
            Real offset = meanFrom(mean, channel);
            return fma(offset, offset, measures[Spread].loadReal({sample, channel}) * share);
          })};
}

/// A loop for each of the extents after `outer`. One loop would need divisions.
static Values emitNest(Emitter &b, ArrayRef<Index> extents, const Indices &outer,
                       ValueRange initial, function_ref<Values(ArrayRef<Index>, ValueRange)> body) {
  if (outer.size() == extents.size())
    return body(outer, initial);
  return emitFor(b, 0, extents[outer.size()], 1, initial, [&](Index next, ValueRange carried) {
    Indices inner = outer;
    inner.push_back(next);
    return emitNest(b, extents, inner, carried, body);
  });
}

void GroupNormEmitter::measureScaledChannel(Index sample, Index channel, Real dataScale) const {
  Type wide = b.getF64Type();
  auto readAt = [&](Value tensor, ArrayRef<Index> position) {
    Indices index{sample};
    index.append(position.begin(), position.end());
    index.insert(hasChannelsLast ? index.end() : index.begin() + 1, channel);
    return Real::widened(b, rows.element(tensor, index));
  };
  auto scaledAt = [&](ArrayRef<Index> at) { return (readAt(norm.input, at) * dataScale).to(wide); };
  // The sums of the distances from a centre, of their squares, and of each times its gradient.
  auto measureFrom = [&](Real centre) {
    Values zeros(norm.grad ? 3 : 2, emitZero(b, wide));
    return toReals(b, emitNest(b, space, {}, zeros, [&](ArrayRef<Index> at, ValueRange carried) {
                     Reals sums = toReals(b, carried);
                     Real distance = scaledAt(at) - centre.to(wide);
                     Values next{sums[0] + distance, fma(distance, distance, sums[1])};
                     if (norm.grad)
                       next.push_back(fma(distance, readAt(norm.grad, at).to(wide), sums[2]));
                     return next;
                   }));
  };
  Real share = shareOf(b, wide, area), first = scaledAt(Indices(space.size(), 0));
  Real centre = fma(measureFrom(first)[0], share, first).to(type);
  Reals sums = measureFrom(centre);
  Real residual = sums[0] * share;
  Indices at{sample, channel};
  centres.store(at, centre);
  measures[Residual].store(at, residual.to(type));
  measures[Spread].store(at, abs(fma(-residual, sums[0], sums[1])).to(type));
  if (norm.grad) {
    Real gradSum = measures[GradSum].loadReal(at).to(wide);
    measures[GradByOffset].store(at, fma(-residual, gradSum, sums[2]).to(type));
  }
}

void GroupNormEmitter::mergeGroup(Index sample, Index group) const {
  Index first = group * groupSize;
  Merged rough = mergeChannels(sample, group);
  Real dataScale = select(area > 0, rescaling.scaleFor(rough.variance, rough.origin), 1);
  Reals merged =
      redoUnless(b, equal(dataScale, 1), {rough.origin, rough.mean, rough.variance}, [&] {
        emitFor(b, first, first + groupSize,
                [&](Index channel) { measureScaledChannel(sample, channel, dataScale); });
        Merged scaled = mergeChannels(sample, group);
        return Reals{scaled.origin, scaled.mean, scaled.variance};
      });
  Real origin = merged[0], mean = merged[1], variance = merged[2];

  auto of = [&](Measure which, Index channel) {
    return measures[which].loadReal({sample, channel});
  };
  auto meanOf = [&](Recipe term) { return meanOver(group, term); };
  // How far a channel's centre and its mean are from the group's mean.
  auto centreOffset = [&](Index channel) {
    return centres.loadReal({sample, channel}) - origin - mean;
  };
  auto meanOffset = [&](Index channel) { return centreOffset(channel) + of(Residual, channel); };
  if (!norm.grad)
    return finishGroup(sample, group, origin + mean, variance, dataScale, centreOffset);

  Real rstd = rescaling.inverseRoot(variance, dataScale), share = shareOf(b, type, area);
  Row scale = norm.scale ? rows.keptRow(norm.scale, {}) : Row();
  auto scaled = [&](Real value, Index channel) {
    return scale ? value * scale.realAt(channel) : value;
  };
  auto assignSpan = [&](const Buffer &table, Recipe recipe) {
    assign(table.row(sample), first, groupSize, recipe);
  };
  auto scaleGrad = [&](Index channel) {
    Real offset = meanOffset(channel), sum = of(GradSum, channel);
    return fma(offset, sum, of(GradByOffset, channel)) * rstd;
  };
  Real level = meanOf([&](Index channel) { return scaled(of(GradSum, channel), channel); }) * share;
  Real tilt = meanOf([&](Index channel) { return scaled(scaleGrad(channel), channel); }) * share;
  Real slope = -(tilt * rstd * rstd), shift = -(level * rstd);
  assignSpan(dataScales, [&](Index) { return dataScale; });
  assignSpan(gradSlopes, [&](Index channel) { return scaled(rstd, channel); });
  assignSpan(slopes, [&](Index) { return slope; });
  assignSpan(offsets, [&](Index channel) { return fma(centreOffset(channel), slope, shift); });
  // With no positions there is nothing to sum, and `rstd` is NaN.
  assignSpan(sides[0], [&](Index channel) { return select(area > 0, scaleGrad(channel), 0); });
  assignSpan(sides[1], [&](Index channel) { return of(GradSum, channel); });
}

void GroupNormEmitter::handOver(ArrayRef<Index> position, const Coefficients &own) const {
  Row x = rows.row(norm.input, position), grad = norm.grad ? rows.row(norm.grad, position) : Row();
  auto resultAt = [=, this](Index column) {
    Real element = x.realAt(column), dataScale = own.scale.realAt(column);
    Real distance = fma(element, dataScale, -own.centre.realAt(column));
    Real slope = own.slope.realAt(column);
    Real value = fma(distance, slope, own.offset.realAt(column));
    if (grad)
      value = fma(grad.realAt(column), own.gradSlope.realAt(column), value) * dataScale;
    return value.to(norm.resultType);
  };
  kernels.handOver(position, {b, shape.back(), resultAt});
}

} // namespace sluice::groupnorm
