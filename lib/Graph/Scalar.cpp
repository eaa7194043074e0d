#include "Graph/Scalar.h"
#include "Fail.h"

#include "mlir/IR/Matchers.h"

using namespace mlir;

namespace sluice::graph {
namespace {

bool isUnsigned(Type type) { return type.isUnsignedInteger() || type.isInteger(1); }

/// Adds an op, or gives the constant that it folds to.
Scalar emit(Emitter &b, const Twine &name, ValueRange operands, Type type,
            ArrayRef<NamedAttribute> attributes = {}) {
  Operation *op = static_cast<OpBuilder &>(b).create(b.getLoc(), b.getStringAttr(name), operands,
                                                     withoutSign(type), attributes);
  Values folded;
  if (llvm::all_of(operands, [](Value each) { return matchPattern(each, m_Constant()); }) &&
      succeeded(b.tryFold(op, folded)) && !folded.empty())
    return {b, folded.front(), type};
  return {b, op->getResult(0), type};
}

std::pair<Scalar, Scalar> asValues(const Scalar &lhs, const Scalar &rhs) {
  const Scalar &model = lhs.value ? lhs : rhs;
  std::pair both{model.like(lhs), model.like(rhs)};
  if (both.first.type != both.second.type)
    fail("the types " + typeText(lhs.type) + " and " + typeText(rhs.type) + " do not match");
  return both;
}

/// The names are those of `arith` for floats, signed integers and unsigned ones.
Scalar arithmetic(const Scalar &lhs, const Scalar &rhs, StringRef ofFloats, StringRef ofSigned,
                  StringRef ofUnsigned = "") {
  auto [x, y] = asValues(lhs, rhs);
  if (x.isFloat() && ofFloats.empty())
    fail("it needs integers or bools, but got " + typeText(x.type));
  StringRef name = x.isFloat()                                 ? ofFloats
                   : isUnsigned(x.type) && !ofUnsigned.empty() ? ofUnsigned
                                                               : ofSigned;
  return emit(*x.b, "arith." + name, {x.value, y.value}, x.type);
}

Scalar compare(const Scalar &lhs, const Scalar &rhs, arith::CmpFPredicate ofFloats,
               arith::CmpIPredicate ofSigned, arith::CmpIPredicate ofUnsigned) {
  auto [x, y] = asValues(lhs, rhs);
  Emitter &b = *x.b;
  int64_t predicate = x.isFloat()
                          ? static_cast<int64_t>(ofFloats)
                          : static_cast<int64_t>(isUnsigned(x.type) ? ofUnsigned : ofSigned);
  return emit(b, x.isFloat() ? "arith.cmpf" : "arith.cmpi", {x.value, y.value}, b.getI1Type(),
              {{"predicate", b.getI64IntegerAttr(predicate)}});
}

Scalar constant(Emitter &b, const Element &element, Type type) {
  const double *real = std::get_if<double>(&element);
  if (isa<FloatType>(type))
    return {b, emitFloat(b, type, real ? *real : double(*std::get<Extent>(element).constant())),
            type};
  if (real && !type.isInteger(1) && !(std::abs(*real) < 0x1p63))
    fail(llvm::formatv("{0} does not fit in {1}", llvm::format("%g", *real), type));
  int64_t integer = real ? type.isInteger(1) ? *real != 0 : static_cast<int64_t>(*real)
                         : *std::get<Extent>(element).constant();
  APInt bits = type.isInteger(1) ? APInt(1, integer != 0)
                                 : APInt(64, integer).trunc(type.getIntOrFloatBitWidth());
  return {b, arith::ConstantOp::create(b, b.getIntegerAttr(withoutSign(type), bits)), type};
}

} // namespace

Type widenedType(Type type) { return isa<FloatType>(type) ? accumulationType(type) : type; }

Scalar Scalar::of(Emitter &b, Sizes &sizes, const Element &element, Type type) {
  const auto *extent = std::get_if<Extent>(&element);
  if (!extent || !extent->isOpen())
    return constant(b, element, type);
  return emit(b, "arith.index_cast", sizes.valueOf(*extent), b.getI64Type()).to(type);
}

Scalar Scalar::position(Emitter &b, int64_t loop) {
  return emit(b, "arith.index_cast", linalg::IndexOp::create(b, loop).getResult(), b.getI64Type());
}

std::optional<Element> Scalar::element() const {
  if (!value)
    return number;
  if (FloatAttr real; matchPattern(value, m_Constant(&real)))
    return real.getValueAsDouble();
  if (APInt bits; matchPattern(value, m_ConstantInt(&bits)))
    return Extent(isUnsigned(type) ? static_cast<int64_t>(bits.getZExtValue())
                                   : bits.getSExtValue());
  return std::nullopt;
}

Scalar Scalar::like(const Scalar &other) const {
  return other.value ? other : constant(*b, other.number, type);
}

Scalar Scalar::to(Type wanted) const {
  if (withoutSign(type) == withoutSign(wanted))
    return {*b, value, wanted};
  if (wanted.isInteger(1))
    return notEqual(*this, 0);
  unsigned own = type.getIntOrFloatBitWidth(), other = wanted.getIntOrFloatBitWidth();
  StringRef name;
  if (isFloat() && isa<FloatType>(wanted) && own == other)
    return widened().to(wanted);
  if (isFloat() && isa<FloatType>(wanted))
    name = other > own ? "extf" : "truncf";
  else if (isFloat())
    name = isUnsigned(wanted) ? "fptoui" : "fptosi";
  else if (isa<FloatType>(wanted))
    name = isUnsigned(type) ? "uitofp" : "sitofp";
  else
    name = other < own ? "trunci" : isUnsigned(type) ? "extui" : "extsi";
  return emit(*b, "arith." + name, value, wanted);
}

Scalar Scalar::widened() const { return to(widenedType(type)); }

Value Scalar::toIndex() const {
  return arith::IndexCastOp::create(*b, b->getIndexType(), to(b->getI64Type()).value);
}

Scalar Scalar::call(StringRef function, ArrayRef<Scalar> others) const {
  Scalar x = isFloat() ? *this : to(b->getF64Type());
  Values operands{x.value};
  for (const Scalar &other : others)
    operands.push_back(x.like(other).to(x.type).value);
  return emit(*b, "math." + function, operands, x.type);
}

Scalar operator+(const Scalar &lhs, const Scalar &rhs) {
  return arithmetic(lhs, rhs, "addf", (lhs.value ? lhs : rhs).type.isInteger(1) ? "ori" : "addi");
}
Scalar operator-(const Scalar &lhs, const Scalar &rhs) {
  return arithmetic(lhs, rhs, "subf", "subi");
}
Scalar operator*(const Scalar &lhs, const Scalar &rhs) {
  return arithmetic(lhs, rhs, "mulf", "muli");
}
Scalar operator/(const Scalar &lhs, const Scalar &rhs) {
  return arithmetic(lhs, rhs, "divf", "divsi", "divui");
}
Scalar operator%(const Scalar &lhs, const Scalar &rhs) {
  return arithmetic(lhs, rhs, "remf", "remsi", "remui");
}
Scalar operator&(const Scalar &lhs, const Scalar &rhs) { return arithmetic(lhs, rhs, "", "andi"); }
Scalar operator|(const Scalar &lhs, const Scalar &rhs) { return arithmetic(lhs, rhs, "", "ori"); }
Scalar operator^(const Scalar &lhs, const Scalar &rhs) { return arithmetic(lhs, rhs, "", "xori"); }
Scalar maximum(const Scalar &lhs, const Scalar &rhs) {
  return arithmetic(lhs, rhs, "maximumf", "maxsi", "maxui");
}
Scalar minimum(const Scalar &lhs, const Scalar &rhs) {
  return arithmetic(lhs, rhs, "minimumf", "minsi", "minui");
}

Scalar operator-(const Scalar &x) {
  return x.isFloat() ? emit(*x.b, "arith.negf", x.value, x.type) : 0 - x;
}
Scalar operator~(const Scalar &x) { return x ^ -1; }
Scalar abs(const Scalar &x) {
  return isUnsigned(x.type) ? x
                            : emit(*x.b, x.isFloat() ? "math.absf" : "math.absi", x.value, x.type);
}

using FloatTest = arith::CmpFPredicate;
using IntegerTest = arith::CmpIPredicate;

Scalar operator<(const Scalar &lhs, const Scalar &rhs) {
  return compare(lhs, rhs, FloatTest::OLT, IntegerTest::slt, IntegerTest::ult);
}
Scalar operator<=(const Scalar &lhs, const Scalar &rhs) {
  return compare(lhs, rhs, FloatTest::OLE, IntegerTest::sle, IntegerTest::ule);
}
Scalar equal(const Scalar &lhs, const Scalar &rhs) {
  return compare(lhs, rhs, FloatTest::OEQ, IntegerTest::eq, IntegerTest::eq);
}
Scalar notEqual(const Scalar &lhs, const Scalar &rhs) {
  return compare(lhs, rhs, FloatTest::UNE, IntegerTest::ne, IntegerTest::ne);
}

Scalar select(const Scalar &condition, const Scalar &ifTrue, const Scalar &ifFalse) {
  auto [x, y] = asValues(ifTrue, ifFalse);
  return emit(*x.b, "arith.select", {condition.to(x.b->getI1Type()).value, x.value, y.value},
              x.type);
}

} // namespace sluice::graph
