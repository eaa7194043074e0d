#include "Support/Rescaling.h"

#include <cmath>

using namespace mlir;

namespace sluice {

// Exponents of two, for f32. Scaled squares lie within 2^-100 and 2^100, which leaves room to sum
// them, to divide them by their number, and to multiply a gradient by their inverse.
constexpr int mostSquares = 80, shrinking = -84, leastSquares = -100, growing = 100;

Rescaling::Rescaling(Type type, double eps) : type(type), eps(eps) {}

double Rescaling::powerOfTwo(int exponent) const {
  return std::ldexp(1.0, type.isF64() ? 8 * exponent : exponent);
}

bool Rescaling::mayGrow() const { return eps < powerOfTwo(leastSquares); }

Condition Rescaling::isInRange(Real squares) const {
  Condition fits = squares < powerOfTwo(mostSquares);
  return mayGrow() ? fits & (squares >= powerOfTwo(leastSquares)) : fits;
}

Real Rescaling::scaleFor(Real squares, std::optional<Real> centre) const {
  Real one = Real::constant(squares.builder(), squares.type(), 1);
  Real scale = select(squares < powerOfTwo(mostSquares), one, powerOfTwo(shrinking));
  if (!mayGrow())
    return scale;
  Condition isTiny = squares < powerOfTwo(leastSquares);
  // With a large centre, each distance is either 0 or large too. Tiny squares then mean a constant
  // row, and scaling it up could only overflow.
  if (centre)
    isTiny = isTiny & (abs(*centre) < 1);
  return select(isTiny, powerOfTwo(growing), scale);
}

Real Rescaling::inverseRoot(Real variance, Real scale) const {
  if (!mayGrow())
    return 1 / sqrt(variance + scale * eps * scale);
  // Such an `eps` may be too small for the type, but must still keep 0 from being divided by 0.
  double least = eps > 0 && type.isF32() ? std::numeric_limits<float>::denorm_min() : 0;
  Real grown =
      Real::constant(scale.builder(), type, eps * powerOfTwo(growing) * powerOfTwo(growing));
  return 1 / sqrt(variance + select(scale > 1, grown, scale * std::max(eps, least) * scale));
}

Real Rescaling::timesInverseRoot(Real value, Real inverseRoot, Real scale) const {
  // The scale is at most 1 here, so `inverseRoot * scale` cannot overflow, and it can be hoisted
  // out of the loop over the columns.
  if (!mayGrow())
    return value * (inverseRoot * scale);
  Real grown = value * maximum(scale, 1);
  return grown * (inverseRoot * minimum(scale, 1));
}

} // namespace sluice
