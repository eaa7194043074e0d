#pragma once

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace sluice {

/// Makes each reduction, and each loop in a body, that would round an f16 or bf16 total at every
/// step compute in f32, and round once at its end. For a bf16 matrix product:
///
///     before:  c = reduce(c, a, b) { yield c + a * b }
///     after:   c = round(reduce(widen(c), a, b) { yield c + widen(a) * widen(b) })
void widenHalfTotals(mlir::func::FuncOp function);

} // namespace sluice
