#pragma once

#include "Ops.h"

#include "mlir/IR/BuiltinTypes.h"
#include "mlir/IR/Operation.h"

namespace sluice {

/// An entry as its caller sees it: the inputs, then the outputs. It lives in attributes of the
/// function, whose own type changes as it is lowered.
struct Signature {
  /// Names one argument or result of a graph's function.
  static constexpr llvm::StringLiteral nameAttrName = SluiceDialect::NameAttrHelper::getNameStr();

  /// On an argument that the entry writes over.
  static constexpr llvm::StringLiteral inOutAttrName = SluiceDialect::InoutAttrHelper::getNameStr();

  /// On an argument that is bound once, when the model is opened.
  static constexpr llvm::StringLiteral weightAttrName =
      SluiceDialect::WeightAttrHelper::getNameStr();

  /// On a model's function: pairs of a key and a weight's number, or of a key and bytes.
  static constexpr llvm::StringLiteral storedKeysAttrName =
      SluiceDialect::StoredKeysAttrHelper::getNameStr();

  /// Empty if none is recorded.
  static Signature of(mlir::Operation *function);
  void recordOn(mlir::Operation *function) const;

  /// Replaces the extents of a tensor with better known ones.
  void refineShape(size_t position, llvm::ArrayRef<int64_t> shape);
  /// Removes the output at this position.
  void erase(size_t position);
  bool isInOut(size_t position) const {
    return llvm::is_contained(inOut, static_cast<int64_t>(position));
  }

  llvm::SmallVector<llvm::StringRef> names;
  llvm::SmallVector<mlir::Type> types;
  size_t numInputs = 0;
  /// The last inputs are the weights, and then what is prepared from them. If anything is, the next
  /// function of the module prepares it.
  size_t numWeights = 0, numPrepared = 0;
  size_t firstWeight() const { return numInputs - numWeights - numPrepared; }
  /// The rising positions of the inputs that are written over.
  llvm::SmallVector<int64_t> inOut;
  /// By name, the bits per code (8 or 4) of each input that is read as a packed table, and of each
  /// output that is one. A tensor that is used both ways gets 12.
  llvm::SmallDenseMap<llvm::StringRef, int64_t> packedBits;
  /// The packed inputs whose rows are the columns of the graph's own argument. Their names end
  /// with `transposedSuffix`, so that a table that was packed by rows cannot pass for one.
  llvm::SmallVector<llvm::StringRef> transposed;
  static constexpr llvm::StringLiteral transposedSuffix = ".transposed";
};

/// True for the function that prepares the weights of the one before it.
bool isOpener(mlir::Operation *function);

/// True for a sparse tensor, of which a caller passes only the shape.
bool isShapeOnly(mlir::Type type);

/// From text such as `?x128`.
std::optional<llvm::SmallVector<int64_t>> parseDims(llvm::StringRef text);

/// The tensor under any casts.
mlir::Value uncast(mlir::Value tensor);

/// What the graph's text calls a value, or nothing.
std::optional<llvm::StringRef> sourceNameOf(mlir::Value value);

} // namespace sluice
