// Reads triangular masks, however they are spelled.
#pragma once

#include "Prepare/Formula.h"
#include "Support/Emit.h"

namespace sluice {

/// True where `column - row <= diagonal`, or if not `isLower` everywhere else.
struct Triangle {
  Index diagonal;
  bool isLower;

  Triangle flippedIf(bool flips) const { return {diagonal, isLower != flips}; }
};

/// Each is false for a null constant.
bool isZero(mlir::Attribute constant);
bool isLowest(mlir::Attribute constant);

/// What it emits on the way is dead unless the triangle is used.
class TriangleMatcher {
public:
  using Test = llvm::function_ref<bool(mlir::Attribute)>;

  TriangleMatcher(Emitter &b, mlir::AffineExpr row, mlir::AffineExpr column)
      : b(b), row(row), column(column) {}

  /// Where the condition holds.
  std::optional<Triangle> matchCondition(Formula condition);
  /// For a tensor that holds a constant which passes `test` on a triangle, and zeros elsewhere.
  std::optional<Triangle> matchStored(const Formula &formula, Test test);

private:
  /// `byRow * row + byColumn * column + rest`.
  struct Linear {
    int64_t byRow = 0, byColumn = 0;
    Index rest = 0;
  };

  std::optional<Triangle> matchComparison(mlir::arith::CmpIPredicate predicate, const Formula &lhs,
                                          const Formula &rhs);
  bool addTo(Linear &total, Formula term, int64_t sign);
  static std::optional<Triangle> matchConstant(mlir::DenseElementsAttr values, Test test);

  Emitter &b;
  mlir::AffineExpr row, column;
};

} // namespace sluice
