#include "Passes.h"
#include "Prepare/Formula.h"
#include "Prepare/Raise.h"
#include "Support/Signature.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;

namespace sluice {
#define GEN_PASS_DEF_FINDNORMSPASS
#include "Passes.h.inc"

namespace {

using Element = Formula::Element;
using Position = SmallVector<AffineExpr>;

ArrayRef<int64_t> extentsOf(Value tensor) { return cast<ShapedType>(tensor.getType()).getShape(); }

/// With 0 along each axis of extent 1, which a reader may or may not follow.
Element settled(Element element) {
  for (auto [position, extent] : llvm::zip(element.index, extentsOf(element.tensor)))
    if (extent == 1)
      position = getAffineConstantExpr(0, element.tensor.getContext());
  return element;
}

Value skipReshapes(Value tensor) {
  while (isa_and_present<tensor::CastOp, tensor::CollapseShapeOp, tensor::ExpandShapeOp>(
      tensor.getDefiningOp()))
    tensor = tensor.getDefiningOp()->getOperand(0);
  return tensor;
}

/// A tensor whose rows, which are its axes from `axis` on, are measured.
struct Rows {
  Element element;
  int64_t axis;

  bool operator==(const Rows &) const = default;
};

/// `1 / sqrt(mean(c * c) + eps)`, where `c` is `x` or `x - mean(x)`.
struct Spread {
  Rows x;
  bool isCentred;
  double eps;
};

/// Reads formulas at the positions of a tensor, whose shape the norm's input has too.
class Matcher {
public:
  explicit Matcher(RankedTensorType like) : type(like.getElementType()), shape(like.getShape()) {
    for (auto [axis, extent] : llvm::enumerate(shape))
      own.push_back(extent == 1 ? getAffineConstantExpr(0, type.getContext())
                                : getAffineDimExpr(axis, type.getContext()));
  }

  /// Past conversions that keep the precision of the result.
  Formula exact(Formula formula) const {
    Operation *op = Formula(formula).openAny();
    if (isa_and_present<arith::ExtFOp>(op))
      return exact(*operandOf<arith::ExtFOp>(formula));
    if (isa_and_present<arith::TruncFOp>(op) && op->getResult(0).getType() == type)
      return exact(*operandOf<arith::TruncFOp>(formula));
    return formula;
  }

  std::optional<Element> elementOf(const Formula &formula) const {
    std::optional<Element> element = exact(formula).asElement();
    return element ? std::optional(settled(*element)) : std::nullopt;
  }

  /// What the formula is the sum or the mean of, over the last axes.
  std::optional<Rows> reducedBy(const Formula &formula, ReduceKind kind) const {
    std::optional<Element> total = elementOf(formula);
    auto op = total ? total->tensor.getDefiningOp<ReduceOp>() : nullptr;
    if (!op || op.getKind() != kind || rankOf(op.getInput()) != std::ssize(own))
      return std::nullopt;
    Axes axes = sortedAxes(op.getAxes(), std::ssize(own));
    Rows rows{{uncast(op.getInput()), own}, std::ssize(own)};
    Position kept;
    for (int64_t axis = 0; axis < std::ssize(own); ++axis) {
      bool isReduced = llvm::is_contained(axes, axis), isUnit = shape[axis] == 1;
      if (isUnit != (extentsOf(op.getInput())[axis] == 1) ||
          (!isUnit && !isReduced && rows.axis < axis))
        return std::nullopt;
      if (isReduced && (!isUnit || axis + 1 == std::ssize(own)))
        rows.axis = std::min(rows.axis, axis);
      if (!isReduced || op.getKeepdim())
        kept.push_back(isReduced ? getAffineConstantExpr(0, op.getContext()) : own[axis]);
    }
    if (rows.axis == std::ssize(own) || total->index != kept)
      return std::nullopt;
    return rows;
  }

  std::optional<Rows> averagedBy(const Formula &formula) const {
    for (const auto &[sum, count] : operandsOf<arith::DivFOp>(exact(formula)))
      if (std::optional<Rows> rows = reducedBy(sum, ReduceKind::Sum))
        if (ArrayRef<int64_t> row = extentsOf(rows->element.tensor).drop_front(rows->axis);
            ShapedType::isStaticShape(row) &&
            exact(count).asNumber() == static_cast<double>(ShapedType::getNumElements(row)))
          return exactRows(*rows);
    std::optional<Rows> rows = reducedBy(formula, ReduceKind::Mean);
    return rows ? std::optional(exactRows(*rows)) : std::nullopt;
  }

  /// The `c` of `c * c`.
  std::optional<Formula> rootOf(const Element &squares) const {
    std::optional<Formula> square = Formula::of(squares);
    for (const auto &[lhs, rhs] :
         square ? operandsOf<arith::MulFOp>(*square) : SmallVector<FormulaPair, 2>())
      if (lhs == rhs)
        return lhs;
    return std::nullopt;
  }

  /// The `x` of `x - mean(x)`.
  std::optional<Rows> centredBy(const Formula &formula) const {
    for (const auto &[x, mean] : operandsOf<arith::SubFOp>(formula))
      if (std::optional<Rows> rows = averagedBy(mean); rows && rows->element == elementOf(x))
        return rows;
    return std::nullopt;
  }

  /// For `mean(c * c) + eps`.
  std::optional<Spread> spreadOf(const Formula &radicand) const {
    for (const auto &[mean, floor] : operandsOf<arith::AddFOp>(radicand)) {
      double eps = exact(floor).asNumber().value_or(-1);
      std::optional<Rows> squares = averagedBy(mean);
      std::optional<Formula> root = squares ? rootOf(squares->element) : std::nullopt;
      if (!root || !(eps >= 0 && eps < infinity))
        continue;
      if (std::optional<Rows> x = centredBy(*root); x && x->axis == squares->axis)
        return Spread{*x, true, eps};
      if (std::optional<Element> x = elementOf(*root))
        return Spread{{*x, squares->axis}, false, eps};
    }
    return std::nullopt;
  }

  /// For `1 / sqrt(mean(c * c) + eps)`.
  std::optional<Spread> inverseSpreadOf(const Formula &factor) const {
    std::optional<Formula> radicand = operandOf<math::RsqrtOp>(factor);
    for (const auto &[one, divisor] : operandsOf<arith::DivFOp>(factor))
      if (one.asNumber() == 1.0)
        radicand = operandOf<math::SqrtOp>(divisor);
    return radicand ? spreadOf(*radicand) : std::nullopt;
  }

  /// True if the element's tensor is read as it is.
  bool isWhole(const Element &x) const { return x.index == own; }

  Value inputOf(GraphBuilder &graph, const Element &x, Value like) const {
    return graph.convert(
        isWhole(x) ? x.tensor : graph.copy(graph.shapeOf(like), {x.tensor, x.index}), type);
  }

  const Type type;
  const ArrayRef<int64_t> shape;
  Position own;

private:
  Rows exactRows(Rows rows) const {
    if (std::optional<Formula> formula = Formula::of(rows.element))
      rows.element = elementOf(*formula).value_or(rows.element);
    return rows;
  }
};

Value raiseRowNorm(GraphBuilder &graph, linalg::GenericOp op) {
  Matcher match(cast<RankedTensorType>(op.getType(0)));
  std::optional<Formula> root = Formula::of({op.getResult(0), match.own});
  auto build = [&](const Formula &dividend, const std::optional<Spread> &spread) -> Value {
    if (!spread || (spread->isCentred ? match.centredBy(dividend) != spread->x
                                      : match.elementOf(dividend) != spread->x.element))
      return nullptr;
    Emitter &b = graph.b;
    Value x = match.inputOf(graph, spread->x.element, op.getOutputs().front());
    SmallVector<NamedAttribute> settings{{"eps", b.getF64FloatAttr(spread->eps)}};
    if (spread->x.axis + 1 < rankOf(x))
      settings.emplace_back("axis", b.getI64IntegerAttr(spread->x.axis));
    if (!spread->isCentred)
      return RmsNormOp::create(b, x.getType(), x, settings).getResult();
    settings.emplace_back("operandSegmentSizes", b.getDenseI32ArrayAttr({1, 0, 0}));
    return LayerNormOp::create(b, x.getType(), x, settings).getResult();
  };
  if (!root)
    return nullptr;
  for (const auto &[dividend, divisor] : operandsOf<arith::DivFOp>(*root))
    if (std::optional<Formula> radicand = operandOf<math::SqrtOp>(divisor))
      return build(dividend, match.spreadOf(*radicand));
  for (const auto &[dividend, factor] : operandsOf<arith::MulFOp>(*root))
    if (Value norm = build(dividend, match.inverseSpreadOf(factor)))
      return norm;
  return nullptr;
}

/// `sqrt(sum(x * x))` over any axes.
Value raiseVectorNorm(GraphBuilder &graph, linalg::GenericOp op) {
  std::optional<Formula> sum = operandOf<math::SqrtOp>(Formula::ofBody(op));
  for (const auto &[base, exponent] : operandsOf<math::PowFOp>(Formula::ofBody(op)))
    if (exponent.asNumber() == 0.5)
      sum = base;
  std::optional<Element> total = sum ? sum->asElement() : std::nullopt;
  auto reduce = total ? total->tensor.getDefiningOp<ReduceOp>() : nullptr;
  if (!reduce || reduce.getKind() != ReduceKind::Sum ||
      !op.getIndexingMapsArray().back().isIdentity())
    return nullptr;
  Value squares = uncast(reduce.getInput());
  Matcher match(cast<RankedTensorType>(squares.getType()));
  std::optional<Formula> size = match.rootOf({squares, match.own});
  // Without the absolute value it is not written as a norm, whose gradient at 0 is another.
  std::optional<Formula> inner = size ? operandOf<math::AbsFOp>(*size) : std::nullopt;
  std::optional<Element> x = inner ? match.elementOf(*inner) : std::nullopt;
  if (!x)
    return nullptr;
  Value norm = VectorNormOp::create(graph.b, match.inputOf(graph, *x, squares),
                                    reduce.getAxesAttr(), 2.0, reduce.getKeepdim());
  return graph.copy(graph.shapeOf(op.getOutputs().front()), {norm, total->index});
}

/// A tensor `[samples, groups, channels of a group, 1]`, if the formula reads it by channel.
Value byGroupsOf(const Formula &formula, const Matcher &match) {
  std::optional<Element> element = match.elementOf(formula);
  if (!element || element->index != ArrayRef(match.own).take_front(2))
    return nullptr;
  Value grouped = skipReshapes(element->tensor);
  ArrayRef<int64_t> extents = extentsOf(grouped);
  return extents.size() == 4 && extents[0] == match.shape[0] && extents[3] == 1 ? grouped : nullptr;
}

/// For `slope = rstd * scale` and `offset = -mean * slope + bias`, each for a sample and a channel.
Value buildGroupNorm(GraphBuilder &graph, Value x, Value slopes, Value offsets) {
  Element slope = settled({slopes, Read(slopes).index});
  std::optional<Formula> product = Formula::of(slope), sum = Formula::of({offsets, slope.index});
  if (!product || !sum || slopes.getType() != offsets.getType())
    return nullptr;
  SmallVector<int64_t> grouped(extentsOf(slopes));
  grouped.back() = ShapedType::getNumElements(extentsOf(x).drop_front(2));
  Matcher match(RankedTensorType::get(grouped, elementTypeOf(x)));
  auto byChannel = [&](const Formula &formula) -> Value {
    std::optional<Element> element = match.elementOf(formula);
    if (!element ||
        llvm::any_of(element->index, [](AffineExpr at) { return at.isFunctionOfDim(0); }))
      return nullptr;
    Value copy = graph.copy({1, grouped[1], grouped[2]}, {element->tensor, element->index});
    return graph.convert(graph.join(copy, 0, 3), match.type);
  };
  for (const auto &[rstd, scale] : operandsOf<arith::MulFOp>(*product)) {
    std::optional<Spread> spread = match.inverseSpreadOf(rstd);
    if (!spread || !spread->isCentred || spread->x.axis < 2 ||
        (spread->x.axis > 2 && grouped[2] > 1) || !match.isWhole(spread->x.element) ||
        skipReshapes(spread->x.element.tensor) != skipReshapes(x))
      continue;
    for (const auto &[shift, bias] : operandsOf<arith::AddFOp>(*sum))
      for (const auto &[negated, factor] : operandsOf<arith::MulFOp>(shift)) {
        std::optional<Formula> mean = operandOf<arith::NegFOp>(negated);
        if (!mean || match.averagedBy(*mean) != spread->x || match.elementOf(factor) != slope)
          continue;
        Values operands{x, byChannel(scale), byChannel(bias)};
        if (llvm::is_contained(operands, nullptr))
          return nullptr;
        Emitter &b = graph.b;
        return GroupNormOp::create(b, x.getType(), operands,
                                   {{"eps", b.getF64FloatAttr(spread->eps)},
                                    {"groups", b.getI64IntegerAttr(grouped[1])},
                                    {"operandSegmentSizes", b.getDenseI32ArrayAttr({1, 1, 1})}})
            .getResult();
      }
  }
  return nullptr;
}

/// `x * slope + offset`.
Value raiseGroupNorm(GraphBuilder &graph, linalg::GenericOp op) {
  auto type = cast<RankedTensorType>(op.getType(0));
  Matcher match(type);
  std::optional<Formula> root = Formula::of({op.getResult(0), match.own});
  if (!root || type.getRank() < 2 || !type.hasStaticShape())
    return nullptr;
  for (const auto &[product, offset] : operandsOf<arith::AddFOp>(*root))
    for (const auto &[input, slope] : operandsOf<arith::MulFOp>(product)) {
      std::optional<Element> x = match.elementOf(input);
      Value slopes = byGroupsOf(slope, match), offsets = byGroupsOf(offset, match);
      if (x && x->tensor.getType() == type && match.isWhole(*x) && slopes && offsets)
        return buildGroupNorm(graph, x->tensor, slopes, offsets);
    }
  return nullptr;
}

struct FindNormsPass : impl::FindNormsPassBase<FindNormsPass> {
  void runOnOperation() override {
    if (getOperation().getOps<ReduceOp>().empty())
      return;
    raiseGenerics(getOperation(), [](GraphBuilder &graph, linalg::GenericOp op) -> Value {
      // In a half type, each of the ops would round.
      if (!isa<Float32Type, Float64Type>(elementTypeOf(op.getResult(0))))
        return nullptr;
      for (auto raise : {raiseRowNorm, raiseGroupNorm, raiseVectorNorm})
        if (Value norm = raise(graph, op))
          return norm;
      return nullptr;
    });
  }
};

} // namespace
} // namespace sluice
