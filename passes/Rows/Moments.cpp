#include "Rows/Moments.h"

using namespace mlir;

namespace sluice {

/// The variance is the mean square minus the squared mean. That may cancel at most 7/8 of the mean
/// square, which loses three bits; beyond that the row is measured again.
constexpr double maxCancelledShare = 0.875;

Real shareOf(Emitter &b, Type type, Index count) { return 1 / Real::fromIndex(b, type, count); }

Moments findMoments(Emitter &b, const Row &x, Type type, const std::optional<Rescaling> &rescaling,
                    WeightAt weightAt) {
  Index width = x.width();
  Real share = shareOf(b, type, width), one = Real::constant(b, type, 1);
  // The mean distance, the sum of squares, then the sums of the weights.
  auto measure = [&](function_ref<Real(Real element)> distanceOf) {
    Reals zeros(weightAt ? 4 : 2, Real::emptySum(b, type));
    return reduceColumns(b, width, zeros, [&](Index column, ArrayRef<Real> totals) {
      Real distance = distanceOf(x.realAt(column));
      // A multiply-add, since the subtraction already keeps the adders busy.
      Reals next{fma(distance, share, totals[0]), fma(distance, distance, totals[1])};
      if (weightAt) {
        Real weight = weightAt(column);
        next.append({totals[2] + weight, fma(weight, distance, totals[3])});
      }
      return next;
    });
  };

  Real guess = emitOrZero(b, type, width > 0, [&] { return x.realAt(0); });
  Reals rough = measure([&](Real element) { return element - guess; });
  Real meanSquare = rough[1] * share;
  Condition isGood = meanSquare * maxCancelledShare >= rough[0] * rough[0];
  isGood = isGood & (rescaling ? rescaling->isInRange(meanSquare) : meanSquare < infinity);
  rough.append({guess, one});

  Reals found = redoUnless(b, (width <= 1) | isGood, rough, [&] {
    Real scale = rescaling ? rescaling->scaleFor(meanSquare, guess) : one;
    // If the row needs a scale, the first sweep's sums are of no use, so it is repeated too.
    Condition keepsFirst = equal(scale, 1);
    Values start = llvm::to_vector_of<Value>(llvm::drop_end(rough));
    start.front() = select(keepsFirst, rough[0], 0);
    start.back() = guess * scale;
    Index sweeps = rescaling ? select(keepsFirst, 1, 2) : 1;
    Values last = emitFor(b, 0, sweeps, 1, start, [&](Index, ValueRange before) {
      Real centre = Real(b, before.back()) + Real(b, before.front());
      Reals sums = measure([&](Real element) { return fma(element, scale, -centre); });
      sums.push_back(centre);
      return llvm::to_vector_of<Value>(sums);
    });
    last.push_back(scale);
    return toReals(b, last);
  });

  Real scale = found.pop_back_val(), centre = found.pop_back_val();
  Real shift = found[0], rounded = centre + shift;
  Real spread = abs(fma(-shift, shift * Real::fromIndex(b, type, width), found[1]));
  Moments moments{rescaling ? scale : one, rounded, shift - (rounded - centre), spread, {}, {}};
  if (weightAt) {
    moments.weight = found[2];
    moments.weightedDistance = fma(-shift, moments.weight, found[3]);
  }
  return moments;
}

Moments findSquares(Emitter &b, const Row &x, Type type, const Rescaling &rescaling,
                    WeightAt weightAt) {
  Real zero = Real::emptySum(b, type);
  auto measure = [&](Real scale) {
    Reals zeros(weightAt ? 2 : 1, zero);
    Reals sums = reduceColumns(b, x.width(), zeros, [&](Index column, ArrayRef<Real> totals) {
      Real value = x.realAt(column) * scale;
      Reals next{fma(value, value, totals[0])};
      if (weightAt)
        next.push_back(fma(weightAt(column), value, totals[1]));
      return next;
    });
    sums.push_back(scale);
    return sums;
  };
  Reals rough = measure(Real::constant(b, type, 1));
  Reals found = redoUnless(b, rescaling.isInRange(rough[0]), rough,
                           [&] { return measure(rescaling.scaleFor(rough[0])); });
  return {found.back(), zero, zero, found[0], {}, weightAt ? found[1] : Real()};
}

} // namespace sluice
