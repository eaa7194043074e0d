#include "Compose/Collections.h"
#include "Passes.h"
#include "Prepare/Formula.h"
#include "Prepare/Raise.h"
#include "Products/Contraction.h"
#include "Support/Declined.h"
#include "Support/Signature.h"

#include "mlir/IR/Matchers.h"

using namespace mlir;

namespace sluice {
#define GEN_PASS_DEF_FINDATTENTIONPASS
#include "Passes.h.inc"

namespace {

using Element = Formula::Element;

/// The most ops between the first product and the softmax.
constexpr size_t maxSteps = 8;
/// Adding a score to a number this low does not change it, so to add it is to select it.
constexpr double absorbingScore = -1e30;

/// Past casts and copies.
Element sourceOf(const Read &read) {
  Element element{uncast(read.tensor), read.index};
  std::optional<Formula> formula = Formula::of(element);
  return formula ? formula->asElement().value_or(element) : element;
}

/// If `element` is another one times a constant above 0.
std::optional<std::pair<Element, double>> asMultiple(const Element &element) {
  std::optional<Formula> formula = Formula::of(element);
  Operation *op = formula ? formula->openAny() : nullptr;
  if (!isa_and_present<arith::MulFOp, arith::DivFOp>(op))
    return std::nullopt;
  bool divides = isa<arith::DivFOp>(op);
  for (unsigned side = 0; side < (divides ? 1 : 2); ++side) {
    std::optional<Element> inner = formula->operand(op->getOperand(side)).asElement();
    double number = formula->operand(op->getOperand(1 - side)).asNumber().value_or(0);
    if (inner && number > 0 && std::isnormal(number))
      return std::pair(*inner, divides ? 1 / number : number);
  }
  return std::nullopt;
}

/// The `p` of `select(isnan(p), 0, p)`.
std::optional<Element> skipNanGuard(const Element &element) {
  std::optional<Formula> formula = Formula::of(element);
  auto choice = formula ? formula->open<arith::SelectOp>() : nullptr;
  if (!choice || formula->operand(choice.getTrueValue()).asNumber() != 0.0)
    return std::nullopt;
  std::optional<Element> kept = formula->operand(choice.getFalseValue()).asElement();
  Formula test = formula->operand(choice.getCondition());
  auto *op = test.openAny();
  auto comparison = dyn_cast_if_present<arith::CmpFOp>(op);
  bool findsNan = isa_and_present<math::IsNaNOp>(op) ||
                  (comparison && (comparison.getPredicate() == arith::CmpFPredicate::UNO ||
                                  comparison.getPredicate() == arith::CmpFPredicate::UNE));
  auto isKept = [&](Value operand) { return test.operand(operand).asElement() == kept; };
  return findsNan && llvm::all_of(op->getOperands(), isKept) ? kept : std::nullopt;
}

/// One thing that is done to the scores before the softmax.
struct Step {
  enum Kind : uint8_t { Scale, Add, Keep, Hide } kind;
  /// The factor, the sign of what is added, or what stands for a hidden score.
  double number;
  /// What is added, or the condition under which a score is kept or hidden.
  Element operand = {};
};

/// Positions are those of the scores: a batch, the query and the key. One more axis is the width of
/// the query, or that of the value.
class Matcher {
public:
  Matcher(GraphBuilder &graph, Operation *softmax)
      : graph(graph), b(graph.b), softmax(softmax), rank(rankOf(softmax->getResult(0))),
        position(Read(softmax->getResult(0)).index) {}

  /// `values` is the other factor of `last`, and `loops` are those of `last` for the scores' axes.
  Value rewrite(const Contraction &last, const Read &values, Axes loops, ZeroRows zeroRows) {
    Axes kept = loopsOf(last.initial), across = kept;
    llvm::erase_if(across, [&](int64_t loop) { return llvm::is_contained(loops, loop); });
    if (across.size() != 1 || std::ssize(kept) != rank || llvm::is_contained(kept, loops.back()))
      return nullptr;
    loops.push_back(across[0]);
    Element value = sourceOf(renumber(values, loops));
    if (follows(value, rank - 2) || !findScores(sourceOf(softmax->getOperand(0))))
      return nullptr;
    Type type = elementTypeOf(softmax->getResult(0));
    for (Value operand : {query.tensor, key.tensor, value.tensor, last.initial.tensor})
      if (elementTypeOf(operand) != type)
        return nullptr;

    extents = graph.shapeOf(softmax->getOperand(0));
    FloatAttr maskedScore;
    FailureOr<Value> mask = buildMask(maskedScore);
    if (failed(mask)) {
      logDeclined(softmax, "find-attention", "a finite score is selected among other masks");
      return nullptr;
    }
    Indices all = last.findLoops(graph), shared(ArrayRef(extents).drop_back(2));
    for (auto [axis, extent] : llvm::enumerate(shared))
      if (!follows(key, axis) && !follows(value, axis))
        extent = 1;
    Index depth = first->findLoops(graph)[depthLoop];
    Value queries = arrange(query, ArrayRef(extents).drop_back(2), rank - 2, depth);
    Value keys = arrange(key, shared, rank - 1, depth);
    Value result = AttentionOp::create(
        b, queries, keys, arrange(value, shared, rank - 1, all[across[0]]), *mask, nullptr,
        b.getF64FloatAttr(scale), isa<CausalSoftmaxOp>(softmax), false, maskedScore, zeroRows);
    loops.erase(loops.begin() + rank - 1);
    return graph.copy(extentsOf(kept, all), renumber(Read(result, loops), kept));
  }

private:
  static bool follows(const Element &element, size_t axis) {
    return llvm::any_of(element.index, [&](AffineExpr at) { return at.isFunctionOfDim(axis); });
  }

  Element skipFactors(const Read &read) {
    Element element = sourceOf(read);
    while (auto multiple = asMultiple(element)) {
      element = multiple->first;
      scale *= multiple->second;
    }
    return element;
  }

  bool findProduct(const Element &scores) {
    auto op = scores.tensor.getDefiningOp<linalg::GenericOp>();
    first = op ? Contraction::of(op) : std::nullopt;
    if (!first || first->numLoops != rank + 1 || !isZero(first->initial.tensor))
      return false;
    Axes loops = loopsOf(first->initial);
    for (depthLoop = 0; llvm::is_contained(loops, depthLoop);)
      ++depthLoop;
    loops.push_back(depthLoop);
    scale = 1;
    query = skipFactors(renumber(first->factors[0], loops));
    key = skipFactors(renumber(first->factors[1], loops));
    if (follows(query, rank - 1))
      std::swap(query, key);
    return !follows(query, rank - 1) && !follows(key, rank - 2);
  }

  /// Leaves the steps from the product to `scores`, in their order.
  bool findScores(const Element &scores, size_t depth = 0) {
    if (scores.index != position || depth > maxSteps)
      return false;
    if (findProduct(scores))
      return true;
    auto tryStep = [&](std::optional<Element> before, const Step &step) {
      if (!before || !findScores(*before, depth + 1))
        return false;
      steps.push_back(step);
      scale *= step.kind == Step::Scale ? step.number : 1;
      return true;
    };
    if (auto multiple = asMultiple(scores))
      return tryStep(multiple->first, {Step::Scale, multiple->second});
    std::optional<Formula> formula = Formula::of(scores);
    Operation *op = formula ? formula->openAny() : nullptr;
    auto operand = [&](unsigned number) { return formula->operand(op->getOperand(number)); };
    for (unsigned side : {0, 1}) {
      if (isa_and_present<arith::AddFOp>(op) || (isa_and_present<arith::SubFOp>(op) && side == 0))
        if (std::optional<Element> bias = operand(1 - side).asElement();
            bias && tryStep(operand(side).asElement(),
                            {Step::Add, isa<arith::SubFOp>(op) ? -1.0 : 1.0, *bias}))
          return true;
      if (!isa_and_present<arith::SelectOp>(op))
        continue;
      std::optional<Element> condition = operand(0).asElement();
      std::optional<double> fill = operand(2 - side).asNumber();
      if (condition && fill &&
          tryStep(operand(1 + side).asElement(),
                  {side == 0 ? Step::Keep : Step::Hide, *fill, *condition}))
        return true;
    }
    return false;
  }

  /// One selection gives bools, and anything more a bias. Null if there is no mask.
  FailureOr<Value> buildMask(FloatAttr &maskedScore) {
    while (!steps.empty() && steps.front().kind == Step::Scale)
      steps.erase(steps.begin());
    if (steps.empty())
      return Value();
    bool isSelection = steps.size() == 1 && steps[0].kind != Step::Add;
    SmallVector<Read> reads;
    Indices shape(rank, 1);
    for (const Step &step : steps) {
      if (step.kind >= Step::Keep && !isSelection && !(step.number <= absorbingScore))
        return failure();
      if (step.kind != Step::Scale)
        reads.emplace_back(step.operand.tensor, step.operand.index);
      for (int64_t axis = 0; axis < rank; ++axis)
        shape[axis] = follows(step.operand, axis) ? extents[axis] : shape[axis];
    }
    if (isSelection && steps[0].number != -infinity)
      maskedScore = b.getF64FloatAttr(steps[0].number);
    return graph.map(shape, reads, [&](const Elements &at) -> Value {
      auto isKept = [&](const Step &step, size_t read) {
        Condition given(b, at.value(read));
        return step.kind == Step::Keep ? given : !given;
      };
      if (isSelection)
        return isKept(steps[0], 0).toValue(b);
      Real bias = Real::emptySum(b, elementTypeOf(query.tensor));
      for (size_t read = 0; const Step &step : steps)
        if (step.kind == Step::Scale)
          bias = bias * step.number;
        else if (step.kind == Step::Add)
          bias = bias + at[read++] * step.number;
        else
          bias = select(isKept(step, read++), bias, step.number);
      return bias;
    });
  }

  /// As `[batch..., tokens, width]`, where the tokens are along this axis of the scores.
  Value arrange(const Element &element, ArrayRef<Index> batch, int64_t tokens, Index width) {
    Indices shape(batch);
    shape.append({extents[tokens], width});
    Axes axes = llvm::to_vector(llvm::seq(rank - 2));
    axes.append({tokens, rank});
    SmallVector<AffineExpr> renamed(rank + 1, b.getAffineConstantExpr(0));
    for (auto [number, axis] : llvm::enumerate(axes))
      renamed[axis] = b.getAffineDimExpr(number);
    auto index =
        llvm::map_to_vector(element.index, [&](AffineExpr at) { return at.replaceDims(renamed); });
    return graph.copy(shape, {element.tensor, index});
  }

  GraphBuilder &graph;
  Emitter &b;
  Operation *softmax;
  int64_t rank;
  SmallVector<AffineExpr> position;
  Indices extents;
  std::optional<Contraction> first;
  int64_t depthLoop = 0;
  Element query, key;
  double scale = 1;
  SmallVector<Step> steps;
};

bool isSoftmaxOfRows(Operation *op) {
  if (auto causal = dyn_cast_if_present<CausalSoftmaxOp>(op))
    return causal.getDiagonal() && matchPattern(causal.getDiagonal(), m_Zero());
  auto plain = dyn_cast_if_present<SoftmaxOp>(op);
  return plain && rankOf(plain) >= 2 &&
         fromEndIfNegative(plain.getAxis(), rankOf(plain)) == rankOf(plain) - 1;
}

Value raiseAttention(GraphBuilder &graph, const Contraction &last, unsigned side) {
  Element weights = sourceOf(last.factors[side]);
  std::optional<Element> guarded = skipNanGuard(weights);
  if (!hasOneReader(weights.tensor))
    return nullptr;
  weights = guarded.value_or(weights);
  Operation *softmax = weights.tensor.getDefiningOp();
  Axes loops = loopsOf({weights.tensor, weights.index});
  // Halves round after each of the ops, which the one op would not.
  if (!isSoftmaxOfRows(softmax) || loops.size() != weights.index.size() ||
      last.numLoops != std::ssize(loops) + 1 || !isZero(last.initial.tensor) ||
      !isa<Float32Type, Float64Type>(elementTypeOf(weights.tensor)))
    return nullptr;
  return Matcher(graph, softmax)
      .rewrite(last, last.factors[1 - side], loops, guarded ? ZeroRows::Undefined : ZeroRows::None);
}

struct FindAttentionPass : impl::FindAttentionPassBase<FindAttentionPass> {
  void runOnOperation() override {
    raiseGenerics(getOperation(), [](GraphBuilder &graph, linalg::GenericOp root) {
      std::optional<Contraction> last = Contraction::of(root);
      Value attention;
      for (unsigned side = 0; last && !attention && side < 2; ++side)
        attention = raiseAttention(graph, *last, side);
      return attention;
    });
  }
};

} // namespace
} // namespace sluice
