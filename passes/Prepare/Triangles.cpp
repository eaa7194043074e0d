#include "Prepare/Triangles.h"

#include "mlir/IR/Matchers.h"

using namespace mlir;

namespace sluice {

bool isZero(Attribute constant) {
  return constant && (matchPattern(constant, m_Zero()) || matchPattern(constant, m_AnyZeroFloat()));
}
static bool isNonzero(Attribute constant) { return constant && !isZero(constant); }
bool isLowest(Attribute constant) { return constant && matchPattern(constant, m_NegInfFloat()); }

std::optional<Triangle> TriangleMatcher::matchCondition(Formula condition) {
  if (std::optional<Triangle> stored = matchStored(condition, isNonzero))
    return stored;
  auto flipped = [](std::optional<Triangle> triangle, bool flips) {
    return triangle ? std::optional(triangle->flippedIf(flips)) : std::nullopt;
  };
  if (auto negation = condition.open<arith::XOrIOp>();
      negation && isNonzero(condition.operand(negation.getRhs()).asConstant()))
    return flipped(matchCondition(condition.operand(negation.getLhs())), true);
  for (const auto &[mask, filler] : operandsOf<arith::AndIOp>(condition))
    if (isNonzero(filler.asConstant()))
      return matchCondition(mask);
  auto withZero = [&](auto comparison, bool isEqual) {
    return isZero(condition.operand(comparison.getRhs()).asConstant())
               ? flipped(matchStored(condition.operand(comparison.getLhs()), isNonzero), isEqual)
               : std::nullopt;
  };
  if (auto reals = condition.open<arith::CmpFOp>()) {
    bool isEqual = reals.getPredicate() == arith::CmpFPredicate::OEQ;
    return isEqual || reals.getPredicate() == arith::CmpFPredicate::UNE ? withZero(reals, isEqual)
                                                                        : std::nullopt;
  }
  auto integers = condition.open<arith::CmpIOp>();
  if (!integers)
    return std::nullopt;
  if (integers.getPredicate() <= arith::CmpIPredicate::ne)
    return withZero(integers, integers.getPredicate() == arith::CmpIPredicate::eq);
  return matchComparison(integers.getPredicate(), condition.operand(integers.getLhs()),
                         condition.operand(integers.getRhs()));
}

std::optional<Triangle> TriangleMatcher::matchComparison(arith::CmpIPredicate predicate,
                                                         const Formula &lhs, const Formula &rhs) {
  using enum arith::CmpIPredicate;
  Linear difference;
  // An offset could make an unsigned side wrap.
  if ((predicate >= ult && !(lhs.asPosition() && rhs.asPosition())) || !addTo(difference, lhs, 1) ||
      !addTo(difference, rhs, -1) || std::abs(difference.byColumn) != 1 ||
      difference.byRow != -difference.byColumn)
    return std::nullopt;
  bool isLess = llvm::is_contained({slt, sle, ult, ule}, predicate);
  bool isStrict = llvm::is_contained({slt, sgt, ult, ugt}, predicate);
  bool isLower = isLess == (difference.byColumn > 0);
  Index bound = difference.rest * -difference.byColumn;
  return Triangle{bound - (isLower == isStrict ? 1 : 0), isLower};
}

bool TriangleMatcher::addTo(Linear &total, Formula term, int64_t sign) {
  if (AffineExpr position = term.asPosition()) {
    (position == row ? total.byRow : total.byColumn) += sign;
    return position == row || position == column;
  }
  if (Value scalar = term.asScalar()) {
    Index offset = integerToIndex(b, scalar);
    total.rest = total.rest + offset * sign;
    // A sum with a larger one might wrap.
    return !((offset > sizeLimit) | (offset < -sizeLimit)).is(true);
  }
  if (auto cast = term.open<arith::IndexCastOp>())
    return bitWidthOf(cast.getType()) >= 32 && addTo(total, term.operand(cast.getIn()), sign);
  Operation *sum = term.open<arith::AddIOp>();
  if (!sum)
    sum = term.open<arith::SubIOp>();
  return sum && addTo(total, term.operand(sum->getOperand(0)), sign) &&
         addTo(total, term.operand(sum->getOperand(1)), isa<arith::AddIOp>(sum) ? sign : -sign);
}

std::optional<Triangle> TriangleMatcher::matchStored(const Formula &formula, Test test) {
  std::optional<Formula::Element> element = formula.asElement();
  if (!element || ArrayRef(element->index).take_back(2) != ArrayRef{row, column})
    return std::nullopt;
  auto isFilled = [&](Value input) {
    SplatElementsAttr splat;
    std::optional<Formula> inner = Formula::of({input, element->index});
    return matchPattern(input, m_Constant(&splat)) ? test(splat.getSplatValue<Attribute>())
                                                   : inner && test(inner->asConstant());
  };
  auto diagonalOf = [&](auto op) {
    return clamp(Index(b, op.getMixedDiagonal()), -sizeLimit, sizeLimit);
  };
  if (auto lower = element->tensor.getDefiningOp<TrilOp>(); lower && isFilled(lower.getInput()))
    return Triangle{diagonalOf(lower), true};
  if (auto upper = element->tensor.getDefiningOp<TriuOp>(); upper && isFilled(upper.getInput()))
    return Triangle{diagonalOf(upper) - 1, false};
  DenseElementsAttr values;
  return matchPattern(element->tensor, m_Constant(&values)) ? matchConstant(values, test)
                                                            : std::nullopt;
}

std::optional<Triangle> TriangleMatcher::matchConstant(DenseElementsAttr values, Test test) {
  ArrayRef<int64_t> matrix = values.getType().getShape().take_back(2);
  if (values.empty())
    return std::nullopt;
  // The first element is on the lower side, unless a row is hidden altogether.
  bool isLower = test(*values.value_begin<Attribute>());
  int64_t lastLower = 0, firstUpper = matrix[1];
  for (auto [number, value] : llvm::enumerate(values.getValues<Attribute>())) {
    auto position = static_cast<int64_t>(number);
    int64_t diagonal = position % matrix[1] - position / matrix[1] % matrix[0];
    if (!test(value) && !isZero(value))
      return std::nullopt;
    if (test(value) == isLower)
      lastLower = std::max(lastLower, diagonal);
    else
      firstUpper = std::min(firstUpper, diagonal);
  }
  return lastLower < firstUpper ? std::optional(Triangle{lastLower, isLower}) : std::nullopt;
}

} // namespace sluice
