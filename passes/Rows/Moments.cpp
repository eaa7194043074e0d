#include "Rows/Moments.h"

using namespace mlir;

namespace sluice {

Real shareOf(Emitter &b, Type type, Index count) { return 1 / Real::fromIndex(b, type, count); }

Mean findMean(Emitter &b, const Row &x, Type type) {
  Real first(b, emitIf(
                    b, x.width() > 0, [&] { return Values{Real::widened(b, x.at(0))}; },
                    [&] { return Values{emitZero(b, type)}; })[0]);
  Real share = shareOf(b, type, x.width());
  // A multiply-add, since the subtraction already keeps the adders busy.
  Real shift = sumColumns(b, x.width(), type, [&](Index column, Real total) {
    return fma(Real::widened(b, x.at(column)) - first, share, total);
  });
  Real rounded = first + shift;
  return {rounded, shift - (rounded - first)};
}

Real varianceOf(const Mean &mean, Real meanSquare) {
  // No element is nearer to the mean than its rounded value is, so this loses at most one bit.
  return abs(fma(-mean.residual, mean.residual, meanSquare));
}

} // namespace sluice
