// What the rewrites of `sluice-find-gathers` share.
#pragma once

#include "Prepare/Formula.h"
#include "Support/GraphBuilder.h"
#include "Support/GraphShapes.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"

namespace sluice {

/// An element that a body extracts from a tensor.
struct Gather {
  static std::optional<Gather> of(Formula formula);

  mlir::Value source;
  llvm::SmallVector<Formula> index;
};

/// The `i` of `i < 0 ? i + size : i`, by which an index counts from the end, and that size.
std::optional<FormulaPair> asWrapped(const Formula &index);
/// True if the index is just the position of this loop.
bool followsLoop(const Formula &index, unsigned loop);

/// Each gives null unless it finds its op.
struct GatherRaiser {
  mlir::Value raiseLookup(mlir::linalg::GenericOp op, const Gather &gather) const;
  mlir::Value raiseBroadcast(mlir::linalg::GenericOp op, const Gather &gather) const;
  mlir::Value raiseReshape(mlir::linalg::GenericOp op, const Gather &gather) const;
  mlir::Value raiseBag(mlir::linalg::GenericOp op) const;
  mlir::Value raisePad(mlir::linalg::GenericOp op, const Gather &gather) const;
  mlir::Value raiseCircularPad(mlir::tensor::InsertSliceOp last) const;

  bool isExtent(const Formula &formula, Index extent) const;

  GraphBuilder &graph;
  GraphShapes &shapes;
};

} // namespace sluice
