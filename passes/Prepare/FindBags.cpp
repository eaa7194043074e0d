// A bag as torch-mlir writes it, which walks all the ids for each element of the result:
//
//     result[bag, column] += offsets[bag] <= k && k < end(bag) ? table[ids[k], column] : nothing
//     end(bag) = bag + 1 == size(offsets) ? size(ids) : offsets[bag + 1]
#include "Prepare/Gathers.h"

using namespace mlir;

namespace sluice {
namespace {

using enum arith::CmpIPredicate;
enum Loop : uint8_t { Bag, Position, Column };

/// The tensor of ids or offsets, of which the formula is the element at this loop's position.
Value vectorAlong(const Formula &formula, Loop loop) {
  std::optional<Formula::Element> element = formula.asElement();
  if (!element || !elementTypeOf(element->tensor).isInteger(64) ||
      element->index != ArrayRef(getAffineDimExpr(loop, element->tensor.getContext())))
    return nullptr;
  return element->tensor;
}

bool isNextBag(const Formula &formula) {
  return llvm::any_of(
      operandsOf<arith::AddIOp>(formula.withoutIndexCasts()), [](const FormulaPair &terms) {
        return followsLoop(terms.first.withoutIndexCasts(), Bag) && terms.second.asInteger() == 1;
      });
}

/// The `offsets` of `offsets[bag] <= k`.
Value findOffsets(const Formula &condition) {
  std::optional<FormulaPair> sides = sidesOf(condition, sle);
  for (const auto &[less, same] : operandsOf<arith::OrIOp>(condition))
    if (sidesOf(less, slt) && sidesOf(less, slt) == sidesOf(same, eq))
      sides = sidesOf(less, slt);
  return sides && followsLoop(sides->second, Position) ? vectorAlong(sides->first, Bag) : nullptr;
}

bool isBeforeEnd(const GatherRaiser &raiser, const Formula &condition, Value offsets, Value ids) {
  auto sizeOf = [&](Value vector) { return raiser.shapes.shapeOf(vector)[0]; };
  std::optional<FormulaPair> sides = sidesOf(condition, slt);
  std::optional<Choice> end = sides ? Choice::of(sides->second) : std::nullopt;
  if (!end || !followsLoop(sides->first, Position) || !raiser.isExtent(end->ifTrue, sizeOf(ids)))
    return false;
  std::optional<FormulaPair> isLast = sidesOf(end->condition, eq);
  if (isLast && !isNextBag(isLast->first))
    std::swap(isLast->first, isLast->second);
  std::optional<Gather> next = Gather::of(end->ifFalse);
  if (!isLast || !isNextBag(isLast->first) || !raiser.isExtent(isLast->second, sizeOf(offsets)) ||
      !next || next->source != offsets)
    return false;
  // The last bag reads some other offset, which it does not use.
  std::optional<Choice> place = Choice::of(next->index[0]);
  return place && place->condition == end->condition && isNextBag(place->ifFalse);
}

} // namespace

Value GatherRaiser::raiseBag(linalg::GenericOp op) const {
  Emitter &b = graph.b;
  Formula body = Formula::ofBody(op), total = body.operand(op.getRegionOutputArgs().front());
  std::optional<Choice> step = Choice::of(body);
  if (!step || op.getNumLoops() != 3 || step->ifFalse != total || total.asNumber() != 0.0 ||
      op.getIndexingMapsArray().back() != b.getMultiDimIdentityMap(3).dropResult(Position))
    return nullptr;
  for (const auto &[term, before] : operandsOf<arith::AddFOp>(step->ifTrue)) {
    std::optional<Gather> row = Gather::of(term);
    if (!row || before != total || row->index.size() != 2 || !followsLoop(row->index[1], Column) ||
        !shapes.shapeOf(row->source)[1].sameAs(shapes.shapeOf(op.getResult(0))[1]))
      continue;
    Value ids = vectorAlong(row->index[0], Position);
    for (const auto &[fromStart, toEnd] : operandsOf<arith::AndIOp>(step->condition)) {
      Value offsets = findOffsets(fromStart);
      if (!ids || !offsets || !isBeforeEnd(*this, toEnd, offsets, ids))
        continue;
      EmbeddingBagOp::Properties settings;
      settings.mode = BagModeAttr::get(b.getContext(), BagMode::Sum);
      settings.operandSegmentSizes = {1, 1, 1, 0};
      return EmbeddingBagOp::create(b, ValueRange{row->source, ids, offsets}, settings);
    }
  }
  return nullptr;
}

} // namespace sluice
