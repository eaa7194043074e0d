#pragma once

#include "Support/Real.h"

namespace sluice {

using Axes = llvm::SmallVector<int64_t>;

/// A tensor, and which of its elements a map reads at each position.
struct Read {
  /// At the map's own position.
  Read(mlir::Value tensor);
  /// Each of its axes follows that axis of the map, or with -1 stays at 0.
  Read(mlir::Value tensor, llvm::ArrayRef<int64_t> axes);
  Read(mlir::Value tensor, llvm::ArrayRef<mlir::AffineExpr> index) : tensor(tensor), index(index) {}
  /// Broadcasts the result of a reduction back over the `reduced` axes.
  static Read spread(mlir::Value tensor, llvm::ArrayRef<int64_t> reduced);

  mlir::Value tensor;
  llvm::SmallVector<mlir::AffineExpr> index;
};

/// The elements that a map has read at one position.
class Elements {
public:
  Elements(Emitter &b, mlir::Block &body) : b(b), body(body) {}

  mlir::Value value(size_t number) const { return body.getArgument(number); }
  /// A float, in its accumulation type.
  Real operator[](size_t number) const { return Real::widened(b, value(number)); }
  Index integer(size_t number) const { return integerToIndex(b, value(number)); }
  Index position(int64_t axis) const;

private:
  Emitter &b;
  mlir::Block &body;
};

/// Builds ops on tensors, for gradient rules and decompositions. It checks no shape.
class GraphBuilder {
public:
  using Body = llvm::function_ref<mlir::Value(const Elements &)>;

  explicit GraphBuilder(Emitter &b) : b(b) {}

  Indices shapeOf(mlir::Value tensor);
  /// The operand's name for an error message, in quotes.
  static std::string nameOf(Operand operand);

  /// A tensor of `body` at each position. What the body does not use is not read.
  mlir::Value map(llvm::ArrayRef<Index> shape, llvm::ArrayRef<Read> reads, Body body);
  /// In the shape of the first read.
  mlir::Value map(llvm::ArrayRef<Read> reads, Body body);
  /// The same elements, as `read` arranges them.
  mlir::Value copy(llvm::ArrayRef<Index> shape, const Read &read);
  /// A map with more axes, whose terms are summed in order. A read must span each of those.
  mlir::Value sumOfTerms(llvm::ArrayRef<Index> shape, llvm::ArrayRef<Read> reads, mlir::Type type,
                         Body term, int64_t summedAxes = 1);
  mlir::Value createEmpty(llvm::ArrayRef<Index> shape, mlir::Type elementType);
  mlir::Value filled(llvm::ArrayRef<Index> shape, mlir::Type elementType, double value);
  /// Of floats.
  mlir::Value convert(mlir::Value tensor, mlir::Type elementType);
  mlir::Value widen(mlir::Value tensor);
  /// Gives a tensor of the right shape exactly this type.
  mlir::Value fit(mlir::Value tensor, mlir::Type type);

  /// Reduces over `axes`, which must be sorted, and stay with extent 1. See `sluice.total`.
  mlir::Value reduce(Reduction kind, mlir::ValueRange inputs, llvm::ArrayRef<int64_t> axes);
  /// The sum of all elements, with rank 0.
  mlir::Value total(mlir::Value tensor);

  /// `count` positions along `axis`, from `first` on.
  mlir::Value slice(mlir::Value tensor, int64_t axis, Index first, Index count);
  /// Of offsets that end with the last sequence's end: the rows of each sequence, as i64.
  mlir::Value lengthsOf(mlir::Value offsets);

  /// Joins the axes `[first, end)`. If there are none, that gives an axis of extent 1.
  mlir::Value join(mlir::Value tensor, int64_t first, int64_t end);
  /// Splits `axis` into axes of these extents. If there are none, it must have extent 1, and goes.
  mlir::Value split(mlir::Value tensor, int64_t axis, llvm::ArrayRef<Index> extents);
  /// Removes `axes`, which must be sorted and have extent 1.
  mlir::Value dropAxes(mlir::Value tensor, llvm::ArrayRef<int64_t> axes);

  Emitter &b;

private:
  mlir::Value createGeneric(llvm::ArrayRef<Index> shape, llvm::ArrayRef<Read> reads,
                            mlir::Value sums, int64_t summedAxes, Body body);
};

} // namespace sluice
