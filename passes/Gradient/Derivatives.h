#pragma once

#include "Support/Real.h"

#include "mlir/IR/IRMapping.h"

namespace sluice {

/// Reverse mode over a straight line of scalar ops. Each gradient has its value's accumulation
/// type.
class ScalarGradients {
public:
  /// Emits the ops again, with `values` for what they read.
  ScalarGradients(Emitter &b, llvm::iterator_range<mlir::Block::iterator> ops,
                  mlir::IRMapping values);

  Real valueOf(mlir::Value original) const;
  void add(mlir::Value original, Real grad);
  /// Carries what was added back to `source`. Fails, with an error, at an op on the way that has no
  /// derivative.
  llvm::FailureOr<Real> propagateTo(mlir::Value source);

private:
  bool step(mlir::Operation *op, Real grad);
  bool stepBinary(mlir::Operation *op, Real grad);

  Emitter &b;
  llvm::iterator_range<mlir::Block::iterator> ops;
  mlir::IRMapping values;
  llvm::DenseMap<mlir::Value, Real> grads;
};

/// Reports that a gradient would have to pass through this op.
mlir::InFlightDiagnostic emitMissingRule(mlir::Operation *op);

/// `source`, and the results of `ops` that follow from it and pass `counts`, if that is given.
llvm::DenseSet<mlir::Value> findDependents(llvm::iterator_range<mlir::Block::iterator> ops,
                                           mlir::Value source,
                                           llvm::function_ref<bool(mlir::Value)> counts = nullptr);

/// True if `op`, or one inside it, reads a value for which `test` holds.
bool readsAny(mlir::Operation *op, llvm::function_ref<bool(mlir::Value)> test);

} // namespace sluice
