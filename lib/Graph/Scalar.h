// Arithmetic on one element of any type, which reads like C++.
#pragma once

#include "Graph/Builder.h"

namespace sluice::graph {

/// A value in the body of an op, or a number, which takes the type of the value that it meets.
/// Integers divide towards zero. What is constant is worked out at once.
class Scalar {
public:
  /// `type` tells whether the value, which has no sign, is unsigned.
  Scalar(Emitter &b, mlir::Value value, mlir::Type type) : b(&b), value(value), type(type) {}
  Scalar(double number) : number(number) {}

  /// Floats round to nearest. Integers drop the fraction, and wrap.
  static Scalar of(Emitter &b, Sizes &sizes, const Element &element, mlir::Type type);
  /// Of the `linalg.generic` whose body `b` is in, as i64.
  static Scalar position(Emitter &b, int64_t loop);

  bool isFloat() const { return mlir::isa<mlir::FloatType>(type); }
  /// Nothing unless it is a constant.
  std::optional<Element> element() const;
  /// `other` as a value, of this one's type if it is a number.
  Scalar like(const Scalar &other) const;
  /// A float beyond an integer type's range gives the nearest integer in it.
  Scalar to(mlir::Type wanted) const;
  /// Half types as f32.
  Scalar widened() const;
  mlir::Value toIndex() const;
  /// A function of the `math` dialect. An integer is taken as f64.
  Scalar call(llvm::StringRef function, llvm::ArrayRef<Scalar> others = {}) const;

  Emitter *b = nullptr;
  mlir::Value value;
  mlir::Type type;

private:
  double number = 0;
};

Scalar operator+(const Scalar &lhs, const Scalar &rhs);
Scalar operator-(const Scalar &lhs, const Scalar &rhs);
Scalar operator*(const Scalar &lhs, const Scalar &rhs);
Scalar operator/(const Scalar &lhs, const Scalar &rhs);
/// With the sign of `lhs`.
Scalar operator%(const Scalar &lhs, const Scalar &rhs);
Scalar operator&(const Scalar &lhs, const Scalar &rhs);
Scalar operator|(const Scalar &lhs, const Scalar &rhs);
Scalar operator^(const Scalar &lhs, const Scalar &rhs);
Scalar operator-(const Scalar &x);
Scalar operator~(const Scalar &x);
Scalar operator<(const Scalar &lhs, const Scalar &rhs);
Scalar operator<=(const Scalar &lhs, const Scalar &rhs);
inline Scalar operator>(const Scalar &lhs, const Scalar &rhs) { return rhs < lhs; }
inline Scalar operator>=(const Scalar &lhs, const Scalar &rhs) { return rhs <= lhs; }
Scalar equal(const Scalar &lhs, const Scalar &rhs);
Scalar notEqual(const Scalar &lhs, const Scalar &rhs);
Scalar abs(const Scalar &x);
Scalar maximum(const Scalar &lhs, const Scalar &rhs);
Scalar minimum(const Scalar &lhs, const Scalar &rhs);
/// At least one side must be a value.
Scalar select(const Scalar &condition, const Scalar &ifTrue, const Scalar &ifFalse);

/// f32 for the half types, and otherwise the type itself.
mlir::Type widenedType(mlir::Type type);

} // namespace sluice::graph
