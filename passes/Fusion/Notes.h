// What `sluice compile --explain` says about fusion.
#pragma once

#include "Ops.h"

namespace sluice {

/// On a group, and then on its kernels: its number, its ops, and why it did not join its reader.
struct GroupNote {
  static constexpr llvm::StringLiteral attrName = SluiceDialect::NoteAttrHelper::getNameStr();

  static std::optional<GroupNote> of(mlir::Operation *op);
  void recordOn(mlir::Operation *op) const;

  int64_t number = 0;
  std::string ops;
  /// Empty if only the caller reads its results.
  std::string whyNotFused;
};

/// Such as `layer_norm (line 6)`.
std::string describeOp(mlir::Operation *op);
/// The same for several, without repeats and without the ops that only adapt types and shapes.
std::string describeOps(llvm::ArrayRef<mlir::Operation *> ops);
/// A `linalg.generic` is named after the last op in its body that is not a conversion.
llvm::StringRef shortNameOf(mlir::Operation *op);

} // namespace sluice
