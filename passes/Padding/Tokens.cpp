#include "Padding/Tokens.h"
#include "Prepare/Formula.h"
#include "Support/IdChecks.h"
#include "Support/Signature.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

using namespace mlir;

namespace sluice {

static Value checkedBools(GraphBuilder &graph, Value mask, StringRef name) {
  Emitter &b = graph.b;
  Type type = elementTypeOf(mask);
  if (type.isInteger(1))
    return mask;
  return graph.map({mask}, [&](const Elements &at) {
    auto is = [&](int64_t number) {
      return isa<FloatType>(type) ? equal(at[0], static_cast<double>(number))
                                  : equal(at.integer(0), number);
    };
    Condition isOne = is(1);
    emitRequire(b, isOne | is(0), elementName(name, 2) + " is neither 0 nor 1",
                {at.position(0), at.position(1)});
    return isOne.toValue(b);
  });
}

Tokens::Tokens(GraphBuilder &graph, GraphShapes &shapes, BlockArgument mask)
    : graph(graph), b(graph.b), shapes(shapes), mask(mask) {
  guided.insert(mask);
  for (Operation &op : *mask.getOwner())
    if (givesTensor(&op) && llvm::any_of(readBy(&op), [&](Value x) { return guided.contains(x); }))
      guided.insert_range(op.getResults());
  b.setInsertionPointToStart(mask.getOwner());
  b.setLoc(mask.getLoc());
  isReal = checkedBools(graph, mask, maskName());
  found = FindTokensOp::create(b, isReal);
  Value size = saturatingProduct(graph.shapeOf(mask)).toValue(b);
  room = {b, TokenRoomOp::create(b, size, found.getOffsets()).getResult()};
}

Index Tokens::extentOf(const Factor &factor, bool isPacked) const {
  if (!isPacked || factor.kind == Factor::Other)
    return factor.extent;
  return factor.kind == Factor::Batch ? room : 1;
}

Indices Tokens::packedShape(ArrayRef<Index> shape, const Layout &layout) const {
  Indices extents(shape);
  for (auto [extent, factors] : llvm::zip_equal(extents, layout))
    if (!factors.empty())
      extent = saturatingProduct(
          llvm::map_to_vector(factors, [&](const Factor &each) { return extentOf(each, true); }));
  return extents;
}

Layout Tokens::splitFactors(Value &tensor, const Layout &layout, bool isPacked) {
  Layout apart;
  for (const Factors &factors : layout) {
    if (factors.size() > 1)
      tensor = graph.split(
          tensor, std::ssize(apart),
          llvm::map_to_vector(factors, [&](Factor each) { return extentOf(each, isPacked); }));
    for (const Factor &factor : factors)
      apart.push_back(factor.kind == Factor::Other ? Factors() : Factors{factor});
    if (factors.empty())
      apart.emplace_back();
  }
  return apart;
}

Value Tokens::joinFactors(Value tensor, const Layout &layout) {
  for (int64_t axis = 0; axis < std::ssize(layout); ++axis)
    tensor = graph.join(tensor, axis, axis + std::max<int64_t>(std::ssize(layout[axis]), 1));
  return tensor;
}

Value Tokens::permute(Value tensor, ArrayRef<int64_t> order) {
  if (llvm::is_sorted(order))
    return tensor;
  return graph.copy(applyPermutation(ArrayRef(graph.shapeOf(tensor)), order),
                    Read(tensor, invertPermutationVector(order)));
}

/// From one form to the other.
Value Tokens::move(Value tensor, const Layout &layout, bool isPacked) {
  Layout apart = splitFactors(tensor, layout, isPacked);
  Axes order{apart.axisOf(Factor::Batch), apart.axisOf(Factor::Token)};
  for (int64_t axis = 0; axis < std::ssize(apart); ++axis)
    if (apart[axis].empty())
      order.push_back(axis);
  Value moved = TakeRowsOp::create(b, permute(tensor, order),
                                   isPacked ? found.getNumbers() : found.getPlaces(),
                                   isPacked ? nullptr : room.toValue(b));
  return joinFactors(permute(moved, invertPermutationVector(order)), layout);
}

Value Tokens::packed(Value tensor, const Layout &layout) {
  if (Value twin = twins.lookup(tensor))
    return twin;
  // Later passes must still see that a destination is empty, or starts from zero.
  std::optional<Formula> formula = Formula::of({uncast(tensor), Read(tensor).index});
  auto constant = dyn_cast_if_present<TypedAttr>(formula ? formula->asConstant() : nullptr);
  if (!constant && !uncast(tensor).getDefiningOp<tensor::EmptyOp>())
    return move(tensor, layout, /*isPacked=*/false);
  Indices shape = packedShape(graph.shapeOf(tensor), layout);
  if (!constant)
    return graph.createEmpty(shape, elementTypeOf(tensor));
  return graph.map(shape, {},
                   [&](const Elements &) { return arith::ConstantOp::create(b, constant); });
}

Value Tokens::unpacked(Value tensor) {
  Layout layout = layouts.at(tensor);
  return graph.fit(move(packed(tensor, layout), layout, /*isPacked=*/true), tensor.getType());
}

} // namespace sluice
