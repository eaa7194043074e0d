#include "Index.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"

using namespace mlir;

namespace sluice {

template <typename Constant>
Symbolic<Constant>::Symbolic(ImplicitLocOpBuilder &builder, OpFoldResult value) : owner(&builder) {
  if (std::optional<int64_t> number = getConstantIntValue(value))
    known = static_cast<Constant>(*number);
  else
    ssa = cast<Value>(value);
}

template <typename Constant>
OpFoldResult Symbolic<Constant>::toFoldResult(Builder &builder) const {
  if (!known)
    return ssa;
  if constexpr (std::is_same_v<Constant, bool>)
    return builder.getBoolAttr(*known);
  else
    return builder.getIndexAttr(*known);
}

template <typename Constant>
Value Symbolic<Constant>::toValue(ImplicitLocOpBuilder &builder) const {
  if (ssa)
    return ssa;
  return arith::ConstantOp::create(builder,
                                   cast<TypedAttr>(cast<Attribute>(toFoldResult(builder))));
}

template class Symbolic<int64_t>;
template class Symbolic<bool>;

namespace {

/// Applies `fold` to two constants, and otherwise emits `Op` with any leading `attributes`.
template <typename Op, typename Operand, typename Fold, typename... Attributes>
auto apply(Symbolic<Operand> lhs, Symbolic<Operand> rhs, Fold fold, Attributes... attributes) {
  using Result = Symbolic<decltype(fold(Operand(), Operand()))>;
  if (std::optional<Operand> left = lhs.constant(), right = rhs.constant(); left && right)
    return Result(fold(*left, *right));
  if (lhs.isUnknown() || rhs.isUnknown())
    return Result();
  ImplicitLocOpBuilder &b = lhs.builder() ? *lhs.builder() : *rhs.builder();
  Value left = lhs.toValue(b), right = rhs.toValue(b);
  return Result(b, b.createOrFold<Op>(attributes..., left, right));
}

int64_t wrap(uint64_t bits) { return static_cast<int64_t>(bits); }

Index saturatingMultiply(Index lhs, Index rhs) {
  if (lhs.is(0) || rhs.is(1))
    return lhs;
  if (rhs.is(0) || lhs.is(1))
    return rhs;
  if (lhs.constant())
    std::swap(lhs, rhs);
  return select(lhs <= (sizeLimit - 1) / rhs, lhs * rhs, sizeLimit);
}

} // namespace

Index operator+(Index lhs, Index rhs) {
  if (lhs.is(0) || rhs.is(0))
    return lhs.is(0) ? rhs : lhs;
  return apply<arith::AddIOp>(lhs, rhs, [](uint64_t x, uint64_t y) { return wrap(x + y); });
}

Index operator-(Index lhs, Index rhs) {
  if (rhs.is(0))
    return lhs;
  return apply<arith::SubIOp>(lhs, rhs, [](uint64_t x, uint64_t y) { return wrap(x - y); });
}

Index operator*(Index lhs, Index rhs) {
  return apply<arith::MulIOp>(lhs, rhs, [](uint64_t x, uint64_t y) { return wrap(x * y); });
}

Index operator/(Index lhs, Index rhs) {
  return apply<arith::DivUIOp>(lhs, max(rhs, 1), [](int64_t x, int64_t y) { return x / y; });
}

Index operator%(Index lhs, Index rhs) {
  return apply<arith::RemUIOp>(lhs, max(rhs, 1), [](int64_t x, int64_t y) { return x % y; });
}

Index min(Index lhs, Index rhs) {
  return apply<arith::MinSIOp>(lhs, rhs, [](int64_t x, int64_t y) { return std::min(x, y); });
}

Index max(Index lhs, Index rhs) {
  return apply<arith::MaxSIOp>(lhs, rhs, [](int64_t x, int64_t y) { return std::max(x, y); });
}

Index clamp(Index value, Index lowest, Index highest) { return min(max(value, lowest), highest); }

Index divideCeil(Index value, Index divisor) { return (value + (divisor - 1)) / divisor; }

Index roundUp(Index value, int64_t multiple) { return divideCeil(value, multiple) * multiple; }

Index select(Condition condition, Index ifTrue, Index ifFalse) {
  if (condition.constant())
    return condition.is(true) ? ifTrue : ifFalse;
  if (condition.isUnknown() || ifTrue.isUnknown() || ifFalse.isUnknown())
    return {};
  ImplicitLocOpBuilder &b = *condition.builder();
  Value whenTrue = ifTrue.toValue(b), whenFalse = ifFalse.toValue(b);
  return {b, b.createOrFold<arith::SelectOp>(condition.toValue(b), whenTrue, whenFalse)};
}

Index saturatingSum(ArrayRef<Index> terms) {
  Index sum = 0;
  for (Index term : terms)
    sum = sum.is(0) || term.is(0) ? sum + term : min(sum + term, sizeLimit);
  return sum;
}

Index saturatingProduct(ArrayRef<Index> factors) {
  // The constants are multiplied apart, since the overflow check of a product with a constant needs
  // no division at launch.
  Index constantPart = 1, dynamicPart = 1;
  for (Index factor : factors) {
    Index &part = factor.constant() ? constantPart : dynamicPart;
    part = saturatingMultiply(part, factor);
  }
  return saturatingMultiply(dynamicPart, constantPart);
}

Condition equal(Index lhs, Index rhs) {
  return apply<arith::CmpIOp>(lhs, rhs, std::equal_to<int64_t>(), arith::CmpIPredicate::eq);
}

Condition notEqual(Index lhs, Index rhs) {
  return apply<arith::CmpIOp>(lhs, rhs, std::not_equal_to<int64_t>(), arith::CmpIPredicate::ne);
}

Condition operator<(Index lhs, Index rhs) {
  return apply<arith::CmpIOp>(lhs, rhs, std::less<int64_t>(), arith::CmpIPredicate::slt);
}

Condition operator<=(Index lhs, Index rhs) {
  return apply<arith::CmpIOp>(lhs, rhs, std::less_equal<int64_t>(), arith::CmpIPredicate::sle);
}

Condition inRange(Index value, Index end) {
  return apply<arith::CmpIOp>(value, end, std::less<uint64_t>(), arith::CmpIPredicate::ult);
}

Condition operator&(Condition lhs, Condition rhs) {
  if (lhs.is(false) || rhs.is(false))
    return false;
  return apply<arith::AndIOp>(lhs, rhs, std::logical_and<bool>());
}

Condition operator|(Condition lhs, Condition rhs) {
  if (lhs.is(true) || rhs.is(true))
    return true;
  return apply<arith::OrIOp>(lhs, rhs, std::logical_or<bool>());
}

Condition operator!(Condition condition) {
  return apply<arith::XOrIOp>(condition, Condition(true), std::not_equal_to<bool>());
}

Indices delinearize(Index position, ArrayRef<Index> extents) {
  Indices coordinates(extents.size());
  for (size_t axis = extents.size(); axis-- > 1;) {
    coordinates[axis] = position % extents[axis];
    position = position / extents[axis];
  }
  if (!extents.empty())
    coordinates[0] = position;
  return coordinates;
}

Index linearize(ArrayRef<Index> coordinates, ArrayRef<Index> extents) {
  Index position = 0;
  for (auto [coordinate, extent] : llvm::zip_equal(coordinates, extents))
    position = position.is(0) ? coordinate : position * extent + coordinate;
  return position;
}

SmallVector<Value> toValues(ImplicitLocOpBuilder &builder, ArrayRef<Index> indices) {
  return llvm::map_to_vector(indices, [&](Index index) { return index.toValue(builder); });
}

SmallVector<int64_t> staticShape(ArrayRef<Index> extents) {
  return llvm::map_to_vector(
      extents, [](Index extent) { return extent.constant().value_or(ShapedType::kDynamic); });
}

SmallVector<Value> dynamicSizes(ImplicitLocOpBuilder &builder, ArrayRef<Index> extents) {
  SmallVector<Value> sizes;
  for (Index extent : extents)
    if (!extent.constant())
      sizes.push_back(extent.toValue(builder));
  return sizes;
}

} // namespace sluice
