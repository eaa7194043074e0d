// Where a tensor has the axes of the batch and of the tokens.
#pragma once

#include "Support/GraphShapes.h"

#include "mlir/Dialect/Utils/ReshapeOpsUtils.h"
#include "llvm/ADT/EquivalenceClasses.h"

namespace sluice {

/// Knows which extents of a function are equal: those that its checks compare.
class EqualExtents {
public:
  explicit EqualExtents(mlir::func::FuncOp function);

  void note(Index first, Index second);
  bool operator()(Index first, Index second) const;

private:
  const void *keyOf(Index extent) const;

  mlir::MLIRContext *context;
  llvm::EquivalenceClasses<const void *> classes;
};

/// A reshape may join axes, so an axis is a product of *factors*, the outermost first.
struct Factor {
  enum Kind : uint8_t { Batch, Token, Other } kind;
  Index extent;

  bool operator==(const Factor &other) const {
    return kind == other.kind && (kind != Other || extent.sameAs(other.extent));
  }
};
using Factors = llvm::SmallVector<Factor, 1>;

/// The factors of each axis that has the batch or the tokens in it, and none for the other axes.
struct Layout : llvm::SmallVector<Factors> {
  using SmallVector::SmallVector;

  int64_t axisOf(Factor::Kind kind) const;
  /// True if the batch and the tokens are each an axis by themselves.
  bool isPlain() const;
  bool isFreeFrom(int64_t firstAxis) const;

  /// After a reshape from `shape` that joins each group of axes.
  Layout joined(llvm::ArrayRef<mlir::ReassociationIndices> groups,
                llvm::ArrayRef<Index> shape) const;
  /// After a reshape to `shape` that splits each axis into a group. Nothing if that cuts through
  /// the batch or the tokens.
  std::optional<Layout> split(llvm::ArrayRef<mlir::ReassociationIndices> groups,
                              llvm::ArrayRef<Index> shape, const EqualExtents &areEqual) const;
};

} // namespace sluice
