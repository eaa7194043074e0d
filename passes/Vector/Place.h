#pragma once

#include "Support/Emit.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"

namespace sluice {

/// One element of a buffer.
struct Place {
  /// Where a sweep's operand starts. It looks through the view itself, since upstream's folding of
  /// views drops an access's alignment.
  static Place startOf(Emitter &b, mlir::Value operand);

  Place operator+(Index columns) const { return {buffer, position, column + columns}; }
  Values indices(Emitter &b) const;

  mlir::Value buffer;
  Values position;
  Index column;
};

/// The buffer under any views and casts.
mlir::Value rootOf(mlir::Value view);

/// The number of columns that a sweep walks.
mlir::OpFoldResult lengthOf(Emitter &b, mlir::linalg::GenericOp sweep);

} // namespace sluice
