// An op states its shape rules once. They serve as its verifier, its type inference and its checks
// at launch.
#pragma once

#include "Index.h"

#include "mlir/IR/BuiltinTypes.h"
#include "mlir/IR/OpDefinition.h"
#include "llvm/Support/FormatVariadic.h"

namespace sluice {

struct ResultShape {
  Indices extents;
  mlir::Type elementType;
};
using ResultShapes = llvm::FailureOr<llvm::SmallVector<ResultShape, 1>>;

inline ResultShapes oneResult(llvm::ArrayRef<Index> extents, mlir::Type elementType) {
  return llvm::SmallVector<ResultShape, 1>{{Indices(extents), elementType}};
}

/// An operand, and what to call it in a message if the graph gives it no name.
struct Operand {
  mlir::Value value;
  llvm::StringRef role;
};

/// What the rules are stated against. This base class knows what types say and no more.
class ShapeRules {
public:
  using Report = std::function<void(const llvm::Twine &)>;

  explicit ShapeRules(Report report) : report(std::move(report)) {}
  virtual ~ShapeRules() = default;

  virtual Indices shapeOf(mlir::Value tensor);
  virtual Index indexOf(mlir::OpFoldResult operand);
  /// The operand's name for an error message, in quotes.
  virtual std::string nameOf(Operand operand);

  /// Reports a broken rule. Only the first is shown.
  llvm::LogicalResult fail(const llvm::Twine &message);
  bool hasFailed() const { return isBroken; }

  /// Fails now if `condition` is false, and at launch if it is not yet known. Each `{}` in the
  /// message stands for the next of `values`.
  void require(Condition condition, const llvm::Twine &message, llvm::ArrayRef<Index> values = {});
  /// Requires two extents to agree, and returns the one that is better known.
  Index requireSameExtent(Operand first, int64_t firstAxis, Operand second, int64_t secondAxis);

protected:
  virtual void requireAtLaunch(Condition condition, const llvm::Twine &message,
                               llvm::ArrayRef<Index> values) {}

private:
  Report report;
  bool isBroken = false;
};

inline int64_t rankOf(mlir::Value value) {
  return mlir::cast<mlir::ShapedType>(value.getType()).getRank();
}

inline mlir::Type elementTypeOf(mlir::Value value) {
  return mlir::cast<mlir::ShapedType>(value.getType()).getElementType();
}

/// Turns a possibly negative axis of the operand 'input' into one counted from the front. Fails if
/// it is out of range.
llvm::FailureOr<int64_t> resolveAxis(ShapeRules &rules, int64_t axis, int64_t rank);
/// The `written` axes, counted from the front and sorted. If none are given, all axes.
llvm::SmallVector<int64_t> sortedAxes(std::optional<llvm::ArrayRef<int64_t>> written, int64_t rank);
/// What is left of `input` once those axes are reduced.
ResultShapes reducedShape(ShapeRules &rules, mlir::Value input,
                          std::optional<llvm::ArrayRef<int64_t>> written, bool keepsAxes);

/// f64 for f64, and f32 for the other floats.
mlir::FloatType accumulationType(mlir::Type elementType);

using InferShapes = llvm::function_ref<ResultShapes(ShapeRules &)>;

/// Checks an op's rules, its written result types, and that it has no misspelt attribute.
llvm::LogicalResult verifyShapes(mlir::Operation *op, InferShapes infer);
llvm::LogicalResult inferTypes(std::optional<mlir::Location> location, InferShapes infer,
                               llvm::SmallVectorImpl<mlir::Type> &types);
/// True if the two lists agree wherever both know an extent.
bool areCompatibleTypes(mlir::TypeRange first, mlir::TypeRange second);

} // namespace sluice

#include "Interfaces.h.inc"
