#include "Prepare/Formula.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;

namespace sluice {

/// The same element of the source of a reshape that only adds axes of extent 1.
static std::optional<Formula::Element> undoExpansion(const Formula::Element &element) {
  auto expand = element.tensor.getDefiningOp<tensor::ExpandShapeOp>();
  if (!expand)
    return std::nullopt;
  Formula::Element source{expand.getSrc(), {}};
  for (const ReassociationIndices &group : expand.getReassociationIndices()) {
    auto kept = llvm::filter_to_vector(
        group, [&](int64_t axis) { return expand.getResultType().getDimSize(axis) != 1; });
    if (kept.size() > 1)
      return std::nullopt;
    source.index.push_back(element.index[kept.empty() ? group.front() : kept.front()]);
  }
  return source;
}

/// The same, for a reshape that only removes axes of extent 1.
static std::optional<Formula::Element> undoCollapse(const Formula::Element &element) {
  auto collapse = element.tensor.getDefiningOp<tensor::CollapseShapeOp>();
  if (!collapse)
    return std::nullopt;
  Formula::Element source{collapse.getSrc(), {}};
  source.index.assign(rankOf(source.tensor), getAffineConstantExpr(0, collapse.getContext()));
  for (auto [group, position] : llvm::zip(collapse.getReassociationIndices(), element.index)) {
    auto kept = llvm::filter_to_vector(
        group, [&](int64_t axis) { return collapse.getSrcType().getDimSize(axis) != 1; });
    if (kept.size() > 1)
      return std::nullopt;
    source.index[kept.empty() ? group.front() : kept.front()] = position;
  }
  return source;
}

Formula Formula::ofBody(linalg::GenericOp op) {
  return {op.getBody()->getTerminator()->getOperand(0), op,
          AffineMap::getMultiDimIdentityMap(op.getNumLoops(), op.getContext()).getResults()};
}

bool Formula::operator==(const Formula &other) const {
  if (std::optional<Element> element = asElement())
    if (element == other.asElement())
      return true;
  Formula own = *this, theirs = other;
  own.descend();
  theirs.descend();
  return own.value == theirs.value && (own.loops == theirs.loops || own.asScalar());
}

std::optional<Formula> Formula::enter(const Element &element, AffineExpr reduced) {
  auto op = element.tensor.getDefiningOp<linalg::GenericOp>();
  if (!op || op.getNumLoops() != element.index.size() + (reduced ? 1 : 0))
    return std::nullopt;
  auto result = cast<OpResult>(element.tensor);
  AffineMap map = op.getIndexingMapMatchingResult(result);
  if (!map.isProjectedPermutation())
    return std::nullopt;
  SmallVector<AffineExpr> loops(op.getNumLoops(), reduced);
  for (auto [axis, position] : llvm::enumerate(element.index))
    loops[map.getDimPosition(axis)] = position;
  return Formula(op.getBody()->getTerminator()->getOperand(result.getResultNumber()), op, loops);
}

std::optional<Formula> Formula::of(const Element &element) { return enter(element, nullptr); }

OpOperand *Formula::source() const {
  auto argument = dyn_cast<BlockArgument>(value);
  return argument && argument.getOwner() == owner.getBody() ? owner.getMatchingOpOperand(argument)
                                                            : nullptr;
}

std::optional<Formula::Element> Formula::asElement() const {
  OpOperand *read = source();
  if (!read || !isa<TensorType>(read->get().getType()))
    return std::nullopt;
  Element element{read->get(), {}};
  for (AffineExpr position : owner.getMatchingIndexingMap(read).getResults())
    element.index.push_back(position.replaceDims(loops));
  while (true) {
    if (auto cast = element.tensor.getDefiningOp<tensor::CastOp>())
      element.tensor = cast.getSource();
    else if (std::optional<Element> narrower = undoExpansion(element))
      element = *narrower;
    else if (std::optional<Element> wider = undoCollapse(element))
      element = *wider;
    else
      break;
  }
  std::optional<Formula> inner = of(element);
  return inner ? inner->asElement().value_or(element) : element;
}

void Formula::descend() {
  std::optional<Element> element = asElement();
  if (std::optional<Formula> inner = element ? of(*element) : std::nullopt)
    *this = *inner;
  if (OpOperand *read = source(); read && !isa<TensorType>(read->get().getType()))
    value = read->get();
}

Attribute Formula::asConstant() const {
  Formula inner = *this;
  inner.descend();
  std::optional<Element> element = inner.asElement();
  Attribute constant;
  if (!matchPattern(element ? element->tensor : inner.value, m_Constant(&constant)))
    return nullptr;
  auto dense = dyn_cast<DenseElementsAttr>(constant);
  return !dense ? constant : dense.isSplat() ? dense.getSplatValue<Attribute>() : nullptr;
}

std::optional<double> Formula::asNumber() const {
  auto number = dyn_cast_if_present<FloatAttr>(asConstant());
  return number ? std::optional(number.getValueAsDouble()) : std::nullopt;
}

std::optional<int64_t> Formula::asInteger() const {
  auto number = dyn_cast_if_present<IntegerAttr>(asConstant());
  return number ? number.getValue().trySExtValue() : std::nullopt;
}

Formula Formula::withoutIndexCasts() const {
  Formula inner = *this;
  auto cast = inner.open<arith::IndexCastOp>();
  return cast && (cast.getType().isInteger(64) || cast.getIn().getType().isInteger(64))
             ? inner.operand(cast.getIn()).withoutIndexCasts()
             : *this;
}

std::optional<FormulaPair> sidesOf(Formula formula, arith::CmpIPredicate predicate) {
  auto op = formula.open<arith::CmpIOp>();
  if (!op || op.getPredicate() != predicate)
    return std::nullopt;
  return FormulaPair(formula.operand(op.getLhs()).withoutIndexCasts(),
                     formula.operand(op.getRhs()).withoutIndexCasts());
}

std::optional<Choice> Choice::of(Formula formula) {
  auto op = formula.open<arith::SelectOp>();
  if (!op)
    return std::nullopt;
  return Choice{formula.operand(op.getCondition()), formula.operand(op.getTrueValue()),
                formula.operand(op.getFalseValue())};
}

AffineExpr Formula::asPosition() const {
  Formula inner = *this;
  auto index = inner.open<linalg::IndexOp>();
  return index ? inner.loops[index.getDim()] : nullptr;
}

Value Formula::asScalar() const {
  Formula inner = *this;
  inner.descend();
  return inner.owner->isAncestor(inner.value.getParentBlock()->getParentOp()) ? nullptr
                                                                              : inner.value;
}

std::optional<Formula::Reduction> Formula::asReduction(AffineExpr position) const {
  std::optional<Element> element = asElement();
  // The element's index must not use `position` already, or the reduced loop could not be told
  // apart from that axis.
  auto follows = [&](AffineExpr index) {
    return index.isFunctionOfDim(cast<AffineDimExpr>(position).getPosition());
  };
  if (!element || llvm::any_of(element->index, follows))
    return std::nullopt;
  std::optional<Formula> total = enter(*element, position);
  Operation *step = total ? total->value.getDefiningOp() : nullptr;
  if (!step || step->getNumOperands() != 2 || total->owner.getNumResults() != 1)
    return std::nullopt;
  Value carried = total->owner.getRegionOutputArgs().front();
  if (!carried.hasOneUse() || *carried.user_begin() != step)
    return std::nullopt;
  Value term = step->getOperand(step->getOperand(0) == carried ? 1 : 0);
  return Reduction{step, total->operand(carried), total->operand(term)};
}

} // namespace sluice
