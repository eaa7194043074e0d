#include "Passes.h"
#include "Prepare/Formula.h"
#include "Support/GraphBuilder.h"
#include "Support/Signature.h"

#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;

namespace sluice {
#define GEN_PASS_DEF_FINDNORMSPASS
#include "Passes.h.inc"

namespace {

using Pair = std::pair<Formula, Formula>;

/// The operands of an `Op`, in each order that means the same.
template <typename Op>
SmallVector<Pair, 2> operandsOf(Formula formula) {
  auto op = formula.open<Op>();
  if (!op)
    return {};
  Formula lhs = formula.operand(op.getLhs()), rhs = formula.operand(op.getRhs());
  if (Op::template hasTrait<OpTrait::IsCommutative>())
    return {{lhs, rhs}, {rhs, lhs}};
  return {{lhs, rhs}};
}

template <typename Op>
std::optional<Formula> operandOf(Formula formula) {
  auto op = formula.open<Op>();
  return op ? std::optional(formula.operand(op.getOperand())) : std::nullopt;
}

std::optional<double> numberOf(const Formula &formula) {
  auto number = dyn_cast_if_present<FloatAttr>(formula.asConstant());
  return number ? std::optional(number.getValueAsDouble()) : std::nullopt;
}

/// Each way to see the formula as `first / sqrt(second)`.
SmallVector<Pair, 2> asQuotients(const Formula &formula) {
  SmallVector<Pair, 2> found;
  for (const auto &[dividend, divisor] : operandsOf<arith::DivFOp>(formula))
    if (auto radicand = operandOf<math::SqrtOp>(divisor))
      found.emplace_back(dividend, *radicand);
  for (const auto &[dividend, factor] : operandsOf<arith::MulFOp>(formula)) {
    if (auto radicand = operandOf<math::RsqrtOp>(factor))
      found.emplace_back(dividend, *radicand);
    for (const auto &[one, divisor] : operandsOf<arith::DivFOp>(factor))
      if (auto radicand = operandOf<math::SqrtOp>(divisor); radicand && numberOf(one) == 1.0)
        found.emplace_back(dividend, *radicand);
  }
  return found;
}

class Matcher {
public:
  explicit Matcher(Value result) : result(result), own(Read(result).index) {}

  Value rewrite(Emitter &b) const {
    std::optional<Formula> root = Formula::of({result, own});
    for (const auto &[dividend, radicand] : root ? asQuotients(*root) : SmallVector<Pair, 2>())
      for (const auto &[spread, eps] : operandsOf<arith::AddFOp>(radicand))
        if (std::optional<double> number = numberOf(eps); number >= 0 && number < infinity)
          if (Value norm = build(b, dividend, averagedBy(spread), *number))
            return norm;
    return {};
  }

private:
  Value build(Emitter &b, const Formula &dividend, Value squares, double eps) const {
    std::optional<Formula> square = squares ? Formula::of({squares, own}) : std::nullopt;
    auto factors = square ? operandsOf<arith::MulFOp>(*square) : SmallVector<Pair, 2>();
    if (factors.empty())
      return {};
    auto shared = [&](auto find) {
      Value x = find(dividend);
      return x == find(factors[0].first) && x == find(factors[0].second) ? x : nullptr;
    };
    NamedAttribute attribute("eps", b.getF64FloatAttr(eps));
    if (Value x = shared([&](const Formula &each) { return centredBy(each); }))
      return LayerNormOp::create(
                 b, x.getType(), x,
                 {attribute, {"operandSegmentSizes", b.getDenseI32ArrayAttr({1, 0, 0})}})
          .getResult();
    if (Value x = shared([&](const Formula &each) { return tensorOf(each); }))
      return RmsNormOp::create(b, x.getType(), x, attribute).getResult();
    return {};
  }

  /// The tensor that the formula is an element of, at the result's own position.
  Value tensorOf(const Formula &formula) const {
    std::optional<Formula::Element> element = formula.asElement();
    return element && element->index == own ? element->tensor : nullptr;
  }

  /// The tensor of whose row, at the result's own position, the formula is the mean.
  Value averagedBy(const Formula &formula) const {
    std::optional<Formula::Element> element = formula.asElement();
    auto mean = element ? element->tensor.getDefiningOp<ReduceOp>() : nullptr;
    int64_t rank = std::ssize(own);
    if (!mean || mean.getKind() != ReduceKind::Mean || rankOf(mean.getInput()) != rank ||
        sortedAxes(mean.getAxes(), rank) != ArrayRef(rank - 1) ||
        ArrayRef(element->index).take_front(rank - 1) != ArrayRef(own).drop_back())
      return {};
    return uncast(mean.getInput());
  }

  /// The `x` of `x - mean(x)`.
  Value centredBy(const Formula &formula) const {
    for (const auto &[x, mean] : operandsOf<arith::SubFOp>(formula))
      if (tensorOf(x) == averagedBy(mean))
        return tensorOf(x);
    return {};
  }

  Value result;
  SmallVector<AffineExpr> own;
};

struct FindNormsPass : impl::FindNormsPassBase<FindNormsPass> {
  void runOnOperation() override {
    if (getOperation().getOps<ReduceOp>().empty())
      return;
    for (auto root : getOperation().getOps<linalg::GenericOp>()) {
      Value result = root.getResult(0);
      // In a half type, each of the ops would round.
      if (rankOf(result) == 0 || !isa<Float32Type, Float64Type>(elementTypeOf(result)))
        continue;
      Emitter b(root.getLoc(), root);
      if (Value norm = Matcher(result).rewrite(b))
        result.replaceAllUsesWith(GraphBuilder(b).fit(norm, result.getType()));
    }
    IRRewriter rewriter(&getContext());
    (void)runRegionDCE(rewriter, getOperation().getBody());
  }
};

} // namespace
} // namespace sluice
