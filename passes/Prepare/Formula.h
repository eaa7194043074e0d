#pragma once

#include "Ops.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"

namespace sluice {

/// A scalar in the body of a `linalg.generic`, as a function of the position in some later op's
/// result. It looks through the ops between, so a pattern matches however the arithmetic is split
/// among them.
class Formula {
public:
  /// One element of a tensor.
  struct Element {
    mlir::Value tensor;
    llvm::SmallVector<mlir::AffineExpr> index;

    bool operator==(const Element &) const = default;
  };

  struct Reduction;

  /// What the body of `op` gives for its first result, with each loop at a position of its own.
  static Formula ofBody(mlir::linalg::GenericOp op);
  /// Fails unless an op without a reduction computes the tensor.
  static std::optional<Formula> of(const Element &element);

  /// True if the two are certain to be equal.
  bool operator==(const Formula &other) const;

  /// The element that this is a copy of, past any casts of shape, broadcasts and axes of extent 1.
  std::optional<Element> asElement() const;
  /// The scalar op that computes it, wherever that is, or null. `operand` then gives its operands.
  template <typename Op>
  Op open() {
    return mlir::dyn_cast_if_present<Op>(openAny());
  }
  mlir::Operation *openAny() {
    descend();
    return value.getDefiningOp();
  }
  Formula operand(mlir::Value operand) const { return {operand, owner, loops}; }

  /// Null unless it is one constant everywhere.
  mlir::Attribute asConstant() const;
  std::optional<double> asNumber() const;
  std::optional<int64_t> asInteger() const;
  /// Past any casts between `index` and integers of 64 bits.
  Formula withoutIndexCasts() const;
  /// The position that it is, if it is a `linalg.index`.
  mlir::AffineExpr asPosition() const;
  /// The value, if it is computed outside all bodies.
  mlir::Value asScalar() const;
  /// If a reduction along one loop computes it: with that loop at `position`.
  std::optional<Reduction> asReduction(mlir::AffineExpr position) const;

private:
  Formula(mlir::Value value, mlir::linalg::GenericOp owner, llvm::ArrayRef<mlir::AffineExpr> loops)
      : value(value), owner(owner), loops(loops) {}

  static std::optional<Formula> enter(const Element &element, mlir::AffineExpr reduced);
  mlir::OpOperand *source() const;
  void descend();

  mlir::Value value;
  mutable mlir::linalg::GenericOp owner;
  /// The index of each of the owner's loops, in terms of the position in the later op's result.
  llvm::SmallVector<mlir::AffineExpr> loops;
};

struct Formula::Reduction {
  /// The op that joins the total and a term.
  mlir::Operation *step;
  Formula initial, term;
};

using FormulaPair = std::pair<Formula, Formula>;

/// If the formula is an `Op`: its operands, in each order that means the same.
template <typename Op>
llvm::SmallVector<FormulaPair, 2> operandsOf(Formula formula) {
  auto op = formula.open<Op>();
  if (!op)
    return {};
  Formula lhs = formula.operand(op.getLhs()), rhs = formula.operand(op.getRhs());
  if (Op::template hasTrait<mlir::OpTrait::IsCommutative>())
    return {{lhs, rhs}, {rhs, lhs}};
  return {{lhs, rhs}};
}

template <typename Op>
std::optional<Formula> operandOf(Formula formula) {
  auto op = formula.open<Op>();
  return op ? std::optional(formula.operand(op->getOperand(0))) : std::nullopt;
}

/// The two sides, if the formula compares integers in this way.
std::optional<FormulaPair> sidesOf(Formula formula, mlir::arith::CmpIPredicate predicate);

/// The parts of an `arith.select`.
struct Choice {
  static std::optional<Choice> of(Formula formula);

  Formula condition, ifTrue, ifFalse;
};

} // namespace sluice
