#include "Passes.h"
#include "Prepare/Formula.h"
#include "Support/Declined.h"
#include "Support/GraphBuilder.h"

#include "mlir/IR/Matchers.h"
#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;

namespace sluice {
#define GEN_PASS_DEF_FINDSOFTMAXPASS
#include "Passes.h.inc"

namespace {

using Element = Formula::Element;
using Test = function_ref<bool(Attribute)>;

bool isZero(Attribute constant) {
  return constant && (matchPattern(constant, m_Zero()) || matchPattern(constant, m_AnyZeroFloat()));
}
bool isNonzero(Attribute constant) { return constant && !isZero(constant); }
bool isLowest(Attribute constant) { return constant && matchPattern(constant, m_NegInfFloat()); }

/// True where `column - row <= diagonal`, or if not `isLower` everywhere else.
struct Triangle {
  Index diagonal;
  bool isLower;

  Triangle flippedIf(bool flips) const { return {diagonal, isLower != flips}; }
};

/// `byRow * row + byColumn * column + rest`.
struct Linear {
  int64_t byRow = 0, byColumn = 0;
  Index rest = 0;
};

/// Reads the formula of one op's result. What it emits on the way is dead unless it succeeds.
class Matcher {
public:
  Matcher(Emitter &b, linalg::GenericOp root, int64_t axis)
      : b(b), result{root.getResult(0), {}}, axis(axis), column(b.getAffineDimExpr(axis)) {
    llvm::append_range(result.index, b.getMultiDimIdentityMap(rankOf(result.tensor)).getResults());
    if (axis > 0)
      row = result.index[axis - 1];
  }

  /// The op that computes the same, or null.
  Value rewrite(bool findsMasks) {
    std::optional<Element> input = findSoftmaxInput();
    if (!input)
      return nullptr;
    bool isAlongRows = row && column == result.index.back();
    if (Value causal = findsMasks && isAlongRows ? rewriteMasked(*input) : nullptr)
      return causal;
    return SoftmaxOp::create(b, input->tensor, axis);
  }

private:
  Value rewriteMasked(const Element &masked) {
    std::optional<Formula> formula = Formula::of(masked);
    std::optional<std::pair<Formula, Triangle>> parts =
        formula ? splitMask(*formula) : std::nullopt;
    if (!parts || !parts->second.isLower) {
      logDeclined(result.tensor.getDefiningOp(), "find-causal-softmax",
                  "its input is not -inf above a diagonal");
      return nullptr;
    }
    // Scores that are no tensor of their own come through the mask, which the op never reaches.
    std::optional<Element> scores = parts->first.asElement();
    Value input = scores && scores->index == result.index ? scores->tensor : masked.tensor;
    return CausalSoftmaxOp::create(b, input, parts->second.diagonal.toValue(b));
  }

  std::optional<Element> findSoftmaxInput() const {
    std::optional<Formula> whole = Formula::of(result);
    if (!whole)
      return std::nullopt;
    if (auto quotient = whole->open<arith::DivFOp>())
      return matchRatio(whole->operand(quotient.getLhs()), whole->operand(quotient.getRhs()));
    auto product = whole->open<arith::MulFOp>();
    for (unsigned side = 0; product && side < 2; ++side) {
      Formula share = whole->operand(product->getOperand(side));
      auto inverse = share.open<arith::DivFOp>();
      Attribute one = inverse ? share.operand(inverse.getLhs()).asConstant() : nullptr;
      if (one && matchPattern(one, m_OneFloat()))
        return matchRatio(whole->operand(product->getOperand(1 - side)),
                          share.operand(inverse.getRhs()));
    }
    return std::nullopt;
  }

  std::optional<Element> matchRatio(const Formula &power, const Formula &divisor) const {
    std::optional<Formula::Reduction> sum = divisor.asReduction(column);
    if (!sum || !isa<arith::AddFOp>(sum->step) || !isZero(sum->initial.asConstant()))
      return std::nullopt;
    std::optional<Element> own = matchPower(power);
    if (own && own == matchPower(sum->term) && own->index == result.index)
      return own;
    logDeclined(result.tensor.getDefiningOp(), "find-softmax",
                own ? "its divisor sums other terms than those that it divides"
                    : "what it divides by a sum is not exp(x - max(x))");
    return std::nullopt;
  }

  /// The `z` of `exp(z - max(z))`.
  std::optional<Element> matchPower(Formula power) const {
    auto exponential = power.open<math::ExpOp>();
    if (!exponential)
      return std::nullopt;
    Formula exponent = power.operand(exponential.getOperand());
    auto difference = exponent.open<arith::SubFOp>();
    std::optional<Element> own =
        difference ? exponent.operand(difference.getLhs()).asElement() : std::nullopt;
    return own && isMaximumOf(exponent.operand(difference.getRhs()), *own) ? own : std::nullopt;
  }

  bool isMaximumOf(const Formula &formula, const Element &element) const {
    std::optional<Formula::Reduction> most = formula.asReduction(column);
    if (!most || !isa<arith::MaximumFOp, arith::MaxNumFOp>(most->step) ||
        most->term.asElement() != element)
      return false;
    auto first = dyn_cast_if_present<FloatAttr>(most->initial.asConstant());
    return first &&
           (isLowest(first) || (first.getValue().isLargest() && first.getValue().isNegative()) ||
            (first.getValue().isNaN() && isa<arith::MaxNumFOp>(most->step)));
  }

  /// The scores, and where they are visible.
  std::optional<std::pair<Formula, Triangle>> splitMask(Formula masked) {
    if (auto choice = masked.open<arith::SelectOp>()) {
      Formula ifTrue = masked.operand(choice.getTrueValue()),
              ifFalse = masked.operand(choice.getFalseValue());
      bool hides = isLowest(ifTrue.asConstant());
      std::optional<Triangle> triangle = matchCondition(masked.operand(choice.getCondition()));
      if (triangle && (hides || isLowest(ifFalse.asConstant())))
        return std::pair(hides ? ifFalse : ifTrue, triangle->flippedIf(hides));
    }
    auto sum = masked.open<arith::AddFOp>();
    for (unsigned side = 0; sum && side < 2; ++side) {
      Formula mask = masked.operand(sum->getOperand(side));
      Formula scores = masked.operand(sum->getOperand(1 - side));
      if (std::optional<Triangle> hidden = matchStored(mask, isLowest))
        return std::pair(scores, hidden->flippedIf(true));
      if (auto inner = mask.open<arith::SelectOp>() ? splitMask(mask) : std::nullopt;
          inner && isZero(inner->first.asConstant()))
        return std::pair(scores, inner->second);
    }
    return std::nullopt;
  }

  std::optional<Triangle> matchCondition(Formula condition) {
    if (std::optional<Triangle> stored = matchStored(condition, isNonzero))
      return stored;
    auto flipped = [](std::optional<Triangle> triangle, bool flips) {
      return triangle ? std::optional(triangle->flippedIf(flips)) : std::nullopt;
    };
    if (auto negation = condition.open<arith::XOrIOp>();
        negation && isNonzero(condition.operand(negation.getRhs()).asConstant()))
      return flipped(matchCondition(condition.operand(negation.getLhs())), true);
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

  std::optional<Triangle> matchComparison(arith::CmpIPredicate predicate, const Formula &lhs,
                                          const Formula &rhs) {
    using enum arith::CmpIPredicate;
    Linear difference;
    // An offset could make an unsigned side wrap.
    if ((predicate >= ult && !(lhs.asPosition() && rhs.asPosition())) ||
        !addTo(difference, lhs, 1) || !addTo(difference, rhs, -1) ||
        std::abs(difference.byColumn) != 1 || difference.byRow != -difference.byColumn)
      return std::nullopt;
    bool isLess = llvm::is_contained({slt, sle, ult, ule}, predicate);
    bool isStrict = llvm::is_contained({slt, sgt, ult, ugt}, predicate);
    bool isLower = isLess == (difference.byColumn > 0);
    Index bound = difference.rest * -difference.byColumn;
    return Triangle{bound - (isLower == isStrict ? 1 : 0), isLower};
  }

  bool addTo(Linear &total, Formula term, int64_t sign) {
    if (AffineExpr position = term.asPosition()) {
      (position == row ? total.byRow : total.byColumn) += sign;
      return position == row || position == column;
    }
    if (Value scalar = term.asScalar()) {
      total.rest = total.rest + integerToIndex(b, scalar) * sign;
      return true;
    }
    if (auto cast = term.open<arith::IndexCastOp>())
      return bitWidthOf(cast.getType()) >= 32 && addTo(total, term.operand(cast.getIn()), sign);
    Operation *sum = term.open<arith::AddIOp>();
    if (!sum)
      sum = term.open<arith::SubIOp>();
    return sum && addTo(total, term.operand(sum->getOperand(0)), sign) &&
           addTo(total, term.operand(sum->getOperand(1)), isa<arith::AddIOp>(sum) ? sign : -sign);
  }

  /// For a tensor that holds a constant which passes `test` on a triangle, and zeros elsewhere.
  std::optional<Triangle> matchStored(const Formula &formula, Test test) {
    std::optional<Element> element = formula.asElement();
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

  static std::optional<Triangle> matchConstant(DenseElementsAttr values, Test test) {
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

  Emitter &b;
  Element result;
  /// The softmax is along `axis`, whose position is `column`. `row` is that of the axis before it.
  int64_t axis;
  AffineExpr row, column;
};

struct FindSoftmaxPass : impl::FindSoftmaxPassBase<FindSoftmaxPass> {
  using Base::Base;

  void runOnOperation() override {
    for (auto root : getOperation().getOps<linalg::GenericOp>()) {
      if (root.getNumResults() != 1)
        continue;
      Emitter b(root.getLoc(), root);
      Value softmax;
      for (int64_t axis = rankOf(root.getResult(0)); !softmax && axis-- > 0;)
        softmax = Matcher(b, root, axis).rewrite(masks);
      if (softmax)
        root.getResult(0).replaceAllUsesWith(GraphBuilder(b).fit(softmax, root.getType(0)));
    }
    IRRewriter rewriter(&getContext());
    (void)runRegionDCE(rewriter, getOperation().getBody());
  }
};

} // namespace
} // namespace sluice
