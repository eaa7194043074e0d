#include "Passes.h"
#include "Prepare/Raise.h"
#include "Prepare/Triangles.h"
#include "Support/Declined.h"

#include "mlir/IR/Matchers.h"

using namespace mlir;

namespace sluice {
#define GEN_PASS_DEF_FINDSOFTMAXPASS
#include "Passes.h.inc"

namespace {

using Element = Formula::Element;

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
    Index diagonal = parts->second.diagonal;
    Value softmax = CausalSoftmaxOp::create(b, input, diagonal.toValue(b));
    if ((diagonal >= 0).is(true))
      return softmax;
    // For a row that is hidden altogether the op gives zeros, and the plain form NaN.
    return GraphBuilder(b).map({softmax}, [&](const Elements &at) {
      Condition isHidden = at.position(axis - 1) + min(diagonal, 0) < 0;
      return select(isHidden, std::numeric_limits<double>::quiet_NaN(), at[0]);
    });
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
      std::optional<Triangle> triangle =
          triangles().matchCondition(masked.operand(choice.getCondition()));
      if (triangle && (hides || isLowest(ifFalse.asConstant())))
        return std::pair(hides ? ifFalse : ifTrue, triangle->flippedIf(hides));
    }
    auto sum = masked.open<arith::AddFOp>();
    for (unsigned side = 0; sum && side < 2; ++side) {
      Formula mask = masked.operand(sum->getOperand(side));
      Formula scores = masked.operand(sum->getOperand(1 - side));
      if (std::optional<Triangle> hidden = triangles().matchStored(mask, isLowest))
        return std::pair(scores, hidden->flippedIf(true));
      if (auto inner = mask.open<arith::SelectOp>() ? splitMask(mask) : std::nullopt;
          inner && isZero(inner->first.asConstant()))
        return std::pair(scores, inner->second);
    }
    return std::nullopt;
  }

  TriangleMatcher triangles() const { return {b, row, column}; }

  Emitter &b;
  Element result;
  /// The softmax is along `axis`, whose position is `column`. `row` is that of the axis before it.
  int64_t axis;
  AffineExpr row, column;
};

struct FindSoftmaxPass : impl::FindSoftmaxPassBase<FindSoftmaxPass> {
  using Base::Base;

  void runOnOperation() override {
    raiseGenerics(getOperation(), [&](GraphBuilder &graph, linalg::GenericOp root) {
      Value softmax;
      for (int64_t axis = rankOf(root.getResult(0)); !softmax && axis-- > 0;)
        softmax = Matcher(graph.b, root, axis).rewrite(masks);
      return softmax;
    });
  }
};

} // namespace
} // namespace sluice
