#pragma once

#include "mlir/Dialect/Linalg/IR/Linalg.h"

namespace sluice {

/// A plain loop adds in one chain, whose error grows with its length. This makes each sum of the
/// sweep collect what its steps round away, and add that at the end.
void compensateSums(mlir::linalg::GenericOp sweep);

} // namespace sluice
