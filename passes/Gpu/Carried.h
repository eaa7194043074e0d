#pragma once

#include "mlir/Dialect/SCF/IR/SCF.h"

namespace sluice {

/// Tracks which values in a loop's body depend on its loop-carried values.
class Carried {
public:
  explicit Carried(mlir::scf::ForOp loop) : values(llvm::from_range, loop.getRegionIterArgs()) {}

  bool reaches(mlir::Operation *op) const {
    auto isCarried = [&](mlir::Value operand) { return values.contains(operand); };
    return op
        ->walk([&](mlir::Operation *nested) {
          return llvm::any_of(nested->getOperands(), isCarried) ? mlir::WalkResult::interrupt()
                                                                : mlir::WalkResult::advance();
        })
        .wasInterrupted();
  }

  /// True if `op` depends on a carried value, and then its results are tracked too. Call it on the
  /// body's ops in order.
  bool follow(mlir::Operation *op) {
    if (!reaches(op))
      return false;
    values.insert_range(op->getResults());
    return true;
  }

private:
  llvm::DenseSet<mlir::Value> values;
};

} // namespace sluice
