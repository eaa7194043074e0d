#pragma once

#include "Support/Emit.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace sluice {

/// The extents of every tensor in a function, as constants or as values at its top level.
class GraphShapes : public ShapeRules {
public:
  enum class Checks : bool { AlreadyEmitted, Emit };

  /// The extents compute with `b`, which must outlive them.
  GraphShapes(Emitter &b, Checks checks);

  /// Emits the extents, and replaces each `tensor.dim` with one of them.
  llvm::LogicalResult resolve(mlir::func::FuncOp function);

  /// For a tensor that takes the place of another.
  void copyShape(mlir::Value from, mlir::Value to) { shapes.insert_or_assign(to, shapeOf(from)); }

  Indices shapeOf(mlir::Value tensor) override { return shapes.lookup(tensor); }
  Index indexOf(mlir::OpFoldResult operand) override { return {b, operand}; }
  std::string nameOf(Operand operand) override;

private:
  void requireAtLaunch(Condition condition, const llvm::Twine &message,
                       llvm::ArrayRef<Index> values) override;
  llvm::LogicalResult resolveDims(mlir::Operation *root);
  llvm::LogicalResult resolveOp(mlir::Operation *op);
  void record(mlir::Value tensor, Indices extents);

  Emitter &b;
  Checks checks;
  llvm::DenseMap<mlir::Value, Indices> shapes;
  /// Values known to lie in `[0, sizeLimit)`.
  llvm::DenseSet<mlir::Value> validExtents;
};

bool isTensor(mlir::Value value);
bool givesTensor(mlir::Operation *op);
/// Its operands, and what its regions use from outside.
llvm::SetVector<mlir::Value> readBy(mlir::Operation *op);

} // namespace sluice
