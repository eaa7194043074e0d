// Index arithmetic that reads like C++, folds what is known and emits IR for the rest.
#pragma once

#include "mlir/IR/Builders.h"

namespace sluice {

/// No extent or byte count reaches this, so sums of a few cannot overflow.
constexpr int64_t sizeLimit = int64_t(1) << 56;

/// A constant, an SSA value with the builder that computes on it, or unknown. Operations emit at
/// that builder's current insertion point. Verifiers have no builder, so their values are always
/// constant or unknown.
template <typename Constant>
class Symbolic {
public:
  Symbolic() = default;
  Symbolic(Constant constant) : known(constant) {}
  Symbolic(mlir::ImplicitLocOpBuilder &builder, mlir::OpFoldResult value);

  std::optional<Constant> constant() const { return known; }
  bool is(Constant constant) const { return known == constant; }
  bool isUnknown() const { return !known && !ssa; }
  /// True if the two are certain to be equal.
  bool sameAs(const Symbolic &other) const {
    return !isUnknown() && known == other.known && ssa == other.ssa;
  }

  mlir::ImplicitLocOpBuilder *builder() const { return owner; }
  mlir::Value toValue(mlir::ImplicitLocOpBuilder &builder) const;
  mlir::OpFoldResult toFoldResult(mlir::Builder &builder) const;

private:
  std::optional<Constant> known;
  mlir::Value ssa;
  mlir::ImplicitLocOpBuilder *owner = nullptr;
};

using Index = Symbolic<int64_t>;
using Condition = Symbolic<bool>;
using Indices = llvm::SmallVector<Index, 4>;

Index operator+(Index lhs, Index rhs);
Index operator-(Index lhs, Index rhs);
Index operator*(Index lhs, Index rhs);
/// For a dividend of 0 or more. A divisor of 0 counts as 1, so that empty tensors cannot trap.
Index operator/(Index lhs, Index rhs);
Index operator%(Index lhs, Index rhs);
Index min(Index lhs, Index rhs);
Index max(Index lhs, Index rhs);
Index clamp(Index value, Index lowest, Index highest);
Index divideCeil(Index value, Index divisor);
Index roundUp(Index value, int64_t multiple);
Index select(Condition condition, Index ifTrue, Index ifFalse);
/// Arithmetic on sizes that cannot overflow: the result is clamped to `sizeLimit`.
Index saturatingSum(llvm::ArrayRef<Index> terms);
Index saturatingProduct(llvm::ArrayRef<Index> factors);

Condition equal(Index lhs, Index rhs);
Condition notEqual(Index lhs, Index rhs);
Condition operator<(Index lhs, Index rhs);
Condition operator<=(Index lhs, Index rhs);
inline Condition operator>(Index lhs, Index rhs) { return rhs < lhs; }
inline Condition operator>=(Index lhs, Index rhs) { return rhs <= lhs; }
/// `0 <= value < end`, in one comparison.
Condition inRange(Index value, Index end);
Condition operator&(Condition lhs, Condition rhs);
Condition operator|(Condition lhs, Condition rhs);
Condition operator!(Condition condition);

/// The row-major coordinates of `position` among `extents`, and back.
Indices delinearize(Index position, llvm::ArrayRef<Index> extents);
Index linearize(llvm::ArrayRef<Index> coordinates, llvm::ArrayRef<Index> extents);

llvm::SmallVector<mlir::Value> toValues(mlir::ImplicitLocOpBuilder &builder,
                                        llvm::ArrayRef<Index> indices);
template <typename Range>
Indices toIndices(mlir::ImplicitLocOpBuilder &builder, const Range &valuesOrAttributes) {
  Indices indices;
  for (mlir::OpFoldResult each : valuesOrAttributes)
    indices.emplace_back(builder, each);
  return indices;
}
/// A shape in the form that MLIR's types and allocating ops take: the static extents, and a value
/// for each dynamic one.
llvm::SmallVector<int64_t> staticShape(llvm::ArrayRef<Index> extents);
llvm::SmallVector<mlir::Value> dynamicSizes(mlir::ImplicitLocOpBuilder &builder,
                                            llvm::ArrayRef<Index> extents);

} // namespace sluice
