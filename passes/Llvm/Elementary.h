// Elementary functions of f32, as arithmetic that runs in vectors. Each is within 4e-7 of the exact
// result, relative to that, and treats zeros, infinities and NaN as C does.
#pragma once

#include "Support/Real.h"

namespace sluice {

/// True if `expandElementary` takes an op of this name.
bool isElementary(llvm::StringRef opName);

/// For an op on f32, or on vectors of that. The exponentials may flush a subnormal result to 0.
Real expandElementary(Emitter &b, mlir::Operation *op);

} // namespace sluice
