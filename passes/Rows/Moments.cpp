#include "Rows/Moments.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"

using namespace mlir;

namespace sluice {

/// What is left of the mean square must be an eighth or more, which loses three bits.
constexpr double maxCancelledShare = 0.875;

Real shareOf(Emitter &b, Type type, Index count) { return 1 / Real::fromIndex(b, type, count); }

Moments findMoments(Emitter &b, const Row &x, Type type, function_ref<Real(Index)> weightAt) {
  Index width = x.width();
  Real share = shareOf(b, type, width);
  // The mean distance, the sum of squares, then the sums of the weights.
  auto measureFrom = [&](Real centre) {
    Reals zeros(weightAt ? 4 : 2, Real::emptySum(b, type));
    return reduceColumns(b, width, zeros, [&](Index column, ArrayRef<Real> totals) {
      Real distance = x.realAt(column) - centre;
      // A multiply-add, since the subtraction already keeps the adders busy.
      Reals next{fma(distance, share, totals[0]), fma(distance, distance, totals[1])};
      if (weightAt) {
        Real weight = weightAt(column);
        next.append({totals[2] + weight, fma(weight, distance, totals[3])});
      }
      return next;
    });
  };
  auto withCentre = [](const Reals &sums, Real centre) {
    Values all = llvm::to_vector_of<Value>(sums);
    all.push_back(centre);
    return all;
  };
  Real guess = emitOrZero(b, type, width > 0, [&] { return x.realAt(0); });
  Reals rough = measureFrom(guess);
  Real meanSquare = rough[1] * share;
  Condition isNear = width <= 1;
  isNear =
      isNear | ((meanSquare * maxCancelledShare >= rough[0] * rough[0]) & (meanSquare < infinity));
  Values found = emitIf(
      b, isNear, [&] { return withCentre(rough, guess); },
      [&] {
        Real better = guess + rough[0];
        Reals exact = measureFrom(better);
        for (auto sweep : b.getInsertionBlock()->getOps<linalg::GenericOp>())
          sweep->setAttr(seldomAttrName, b.getUnitAttr());
        return withCentre(exact, better);
      });

  Real centre(b, found.back()), shift(b, found[0]), rounded = centre + shift;
  Real spread = abs(fma(-shift, shift * Real::fromIndex(b, type, width), Real(b, found[1])));
  Moments moments{rounded, shift - (rounded - centre), spread, {}, {}};
  if (weightAt) {
    moments.weight = Real(b, found[2]);
    moments.weightedDistance = fma(-shift, moments.weight, Real(b, found[3]));
  }
  return moments;
}

} // namespace sluice
