// Float arithmetic that reads like C++, as `Index` is for sizes.
#pragma once

#include "Support/Emit.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"

namespace sluice {

/// A float value with the builder that computes on it, or a number, which takes the type of
/// whatever it meets. Each operation is one instruction, and rounds once.
class Real {
public:
  Real(Emitter &b, mlir::Value value) : b(&b), value(value) {}
  Real(double number = 0) : number(number) {}

  static Real constant(Emitter &b, mlir::Type type, double number);
  static Real fromIndex(Emitter &b, mlir::Type type, Index index);
  /// In its accumulation type.
  static Real widened(Emitter &b, mlir::Value value);
  /// The start of a sum. It is -0, since adding that changes no bit and so folds away.
  static Real emptySum(Emitter &b, mlir::Type type) { return constant(b, type, -0.0); }

  operator mlir::Value() const { return value; }
  mlir::Type type() const { return value.getType(); }
  Emitter &builder() const { return *b; }
  Real to(mlir::Type type) const { return {*b, convertFloat(*b, value, type)}; }

  /// Emits `Op` on operands of which at least one is a value.
  template <typename Op>
  static Real apply(std::initializer_list<Real> operands) {
    Real known = findValue(operands);
    return {*known.b, Op::create(*known.b, known.type(), known.valuesOf(operands))->getResult(0)};
  }
  static Condition compare(mlir::arith::CmpFPredicate predicate, Real lhs, Real rhs);
  friend Real select(Condition condition, Real ifTrue, Real ifFalse);

private:
  static Real findValue(llvm::ArrayRef<Real> operands);
  Values valuesOf(llvm::ArrayRef<Real> operands) const;

  Emitter *b = nullptr;
  mlir::Value value;
  double number = 0;
};

/// Only for a real among the operands, so that plain numbers keep their own arithmetic.
template <typename Lhs, typename Rhs>
concept HasReal = (std::same_as<Lhs, Real> || std::same_as<Rhs, Real>) &&
                  std::convertible_to<Lhs, Real> && std::convertible_to<Rhs, Real>;

#define SLUICE_ARITHMETIC(name, Op)                                                                \
  template <typename Lhs, typename Rhs>                                                            \
    requires HasReal<Lhs, Rhs>                                                                     \
  Real name(Lhs lhs, Rhs rhs) {                                                                    \
    return Real::apply<mlir::Op>({Real(lhs), Real(rhs)});                                          \
  }
SLUICE_ARITHMETIC(operator+, arith::AddFOp)
SLUICE_ARITHMETIC(operator-, arith::SubFOp)
SLUICE_ARITHMETIC(operator*, arith::MulFOp)
SLUICE_ARITHMETIC(operator/, arith::DivFOp)
/// Both give NaN if either operand is one.
SLUICE_ARITHMETIC(maximum, arith::MaximumFOp)
SLUICE_ARITHMETIC(minimum, arith::MinimumFOp)
SLUICE_ARITHMETIC(copysign, math::CopySignOp)
SLUICE_ARITHMETIC(pow, math::PowFOp)
#undef SLUICE_ARITHMETIC

/// Each is false if an operand is NaN.
#define SLUICE_COMPARISON(name, predicate)                                                         \
  template <typename Lhs, typename Rhs>                                                            \
    requires HasReal<Lhs, Rhs>                                                                     \
  Condition name(Lhs lhs, Rhs rhs) {                                                               \
    return Real::compare(mlir::arith::CmpFPredicate::predicate, Real(lhs), Real(rhs));             \
  }
SLUICE_COMPARISON(operator<, OLT)
SLUICE_COMPARISON(operator>, OGT)
SLUICE_COMPARISON(operator>=, OGE)
SLUICE_COMPARISON(equal, OEQ)
#undef SLUICE_COMPARISON

inline Real operator-(Real x) { return Real::apply<mlir::arith::NegFOp>({x}); }
inline Real abs(Real x) { return Real::apply<mlir::math::AbsFOp>({x}); }
inline Real sqrt(Real x) { return Real::apply<mlir::math::SqrtOp>({x}); }
inline Real exp(Real x) { return Real::apply<mlir::math::ExpOp>({x}); }
inline Real fma(Real x, Real y, Real sum) { return Real::apply<mlir::math::FmaOp>({x, y, sum}); }
/// -1, 0 or 1, and NaN for NaN.
Real sign(Real x);
/// Equal, or both NaN.
Condition ties(Real lhs, Real rhs);

/// Runs `read` only if `exists`.
Real emitOrZero(Emitter &b, mlir::Type type, Condition exists, llvm::function_ref<Real()> read);
/// A loop that carries one real.
Real emitFold(Index begin, Index end, Real initial,
              llvm::function_ref<Real(Index step, Real carried)> body);

constexpr double infinity = std::numeric_limits<double>::infinity();

} // namespace sluice
