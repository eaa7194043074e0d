// From the measures of channels to their linear functions, in either layout.
#include "Rows/Ops/GroupNorm.h"

using namespace mlir;

namespace sluice::groupnorm {

GroupNormEmitter::GroupNormEmitter(KernelBuilder &kernels, const Norm &norm)
    : kernels(kernels), rows(kernels.rows), b(rows.emitter()), norm(norm),
      type(accumulationType(norm.resultType)), shape(rows.shapeOf(norm.input)),
      hasChannelsLast(norm.channelsLast || shape.size() == 2), samples(shape.front()),
      channels(hasChannelsLast ? shape.back() : shape[1]),
      space(ArrayRef(shape).slice(hasChannelsLast ? 1 : 2, shape.size() - 2)),
      area(saturatingProduct(space)), groups(norm.groups ? Index(*norm.groups) : channels),
      groupSize(norm.groups ? channels / groups : 1), centres(allocateTable()),
      slopes(allocateTable()), offsets(allocateTable()), gradSlopes(allocateTable()) {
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
  Moments found = findMoments(b, x, type);
  assign(centres.row(sample), group * groupSize, groupSize, [&](Index) { return found.rounded; });
  finishGroup(sample, group, found.rounded, found.spread * shareOf(b, type, x.width()),
              [&](Index) { return -found.residual; });
}

void GroupNormEmitter::finishGroup(Index sample, Index group, Real mean, Real variance,
                                   Recipe centreOffset) const {
  Real rstd = inverseRoot(variance, norm.eps);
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
  sides[0].store({sample, group}, mean);
  sides[1].store({sample, group}, norm.givesVariance ? variance : rstd);
}

void GroupNormEmitter::mergeGroup(Index sample, Index group) const {
  Index first = group * groupSize;
  auto of = [&](Measure which, Index channel) {
    return measures[which].loadReal({sample, channel});
  };
  auto meanOf = [&](Recipe term) {
    Real sum = sumColumns(b, groupSize, type,
                          [&](Index member, Real total) { return total + term(member + first); });
    return sum / Real::fromIndex(b, type, groupSize);
  };
  Real origin =
      emitOrZero(b, type, groupSize > 0, [&] { return centres.loadReal({sample, first}); });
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
  assignSpan(gradSlopes, [&](Index channel) { return scaled(rstd, channel); });
  assignSpan(slopes, [&](Index) { return slope; });
  assignSpan(offsets, [&](Index channel) { return fma(centreOffset(channel), slope, shift); });
  // With no positions there is nothing to sum, and `rstd` is NaN.
  assignSpan(sides[0], [&](Index channel) { return select(area > 0, scaleGrad(channel), 0); });
  assignSpan(sides[1], [&](Index channel) { return of(GradSum, channel); });
}

void GroupNormEmitter::handOver(ArrayRef<Index> position, const Coefficients &own) const {
  Row x = rows.row(norm.input, position), grad = norm.grad ? rows.row(norm.grad, position) : Row();
  kernels.handOver(position, {b, shape.back(), [=, this](Index column) {
                                Real distance = x.realAt(column);
                                distance = distance - own.centre.realAt(column);
                                Real slope = own.slope.realAt(column);
                                Real value = fma(distance, slope, own.offset.realAt(column));
                                if (grad)
                                  value =
                                      fma(grad.realAt(column), own.gradSlope.realAt(column), value);
                                return value.to(norm.resultType);
                              }});
}

} // namespace sluice::groupnorm
