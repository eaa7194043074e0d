#pragma once

#include "mlir/Dialect/Linalg/IR/Linalg.h"

namespace sluice {

/// A plain loop adds in one chain, whose error grows with its length. This makes each sum of the
/// sweep a `CompensatedSum`.
void compensateSums(mlir::linalg::GenericOp sweep);

} // namespace sluice
