#pragma once

#include "Support/Real.h"

namespace sluice {

/// Rounds f32 to f16 or bf16, up or down with the chances that leave no bias. Its random bits are a
/// hash, so they do not depend on threads or on the target.
class StochasticRounding {
public:
  /// For the columns of one row.
  StochasticRounding(Emitter &b, Index seed);

  Real round(Real value, Index column, mlir::Type halfType) const;

private:
  Emitter &b;
  mlir::Value rowBits;
};

} // namespace sluice
