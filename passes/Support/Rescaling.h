#pragma once

#include "Support/Real.h"

namespace sluice {

/// Keeps the squares of a row within the range of their type. A row is first measured as it is. If
/// its squares turn out too large or too small, it is measured again, multiplied by a *scale*. That
/// is a power of two, and so changes no digit. Every other row has the scale 1.
class Rescaling {
public:
  /// `type` is f32 or f64. The norm adds `eps` to the squares, or takes it as their floor.
  Rescaling(mlir::Type type, double eps);

  /// True if a row with this mean or sum of `squares` needs no scale. False for NaN.
  Condition isInRange(Real squares) const;
  /// `centre` is what the squared distances were measured from.
  Real scaleFor(Real squares, std::optional<Real> centre = std::nullopt) const;
  /// `1 / sqrt(variance + eps)`, for a row that was multiplied by `scale`.
  Real inverseRoot(Real variance, Real scale) const;
  /// `value * inverseRoot * scale`, in an order that cannot overflow on the way.
  Real timesInverseRoot(Real value, Real inverseRoot, Real scale) const;

private:
  /// 2 to this power for f32. f64 has eight times the range of exponents.
  double powerOfTwo(int exponent) const;
  /// True if `eps` is so small that tiny rows must be scaled up. A usual `eps` outweighs any
  /// squares that underflow.
  bool mayGrow() const;

  mlir::Type type;
  double eps;
};

} // namespace sluice
