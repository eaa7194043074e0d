#include "Support/GraphBuilder.h"
#include "Support/Signature.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;

namespace sluice {
namespace {

/// For `count` axes that stand for one, at `axis` of a tensor of this rank.
SmallVector<ReassociationIndices> groupsAround(int64_t axis, int64_t count, int64_t rank) {
  SmallVector<ReassociationIndices> groups(rank);
  for (int64_t wide = 0; rank > 0 && wide < rank + count - 1; ++wide)
    groups[wide < axis ? wide : std::max(axis, wide - count + 1)].push_back(wide);
  return groups;
}

/// For an axis of extent 1 at `axis`, beside `rank` others. It goes with the next, if there is one.
SmallVector<ReassociationIndices> groupsWithUnit(int64_t axis, int64_t rank) {
  return groupsAround(std::min(axis, rank - 1), 2, rank);
}

Value expandTo(Emitter &b, Value tensor, ArrayRef<Index> shape,
               ArrayRef<ReassociationIndices> groups) {
  auto sizes = llvm::map_to_vector(shape, [&](Index extent) { return extent.toFoldResult(b); });
  return tensor::ExpandShapeOp::create(
      b, RankedTensorType::get(staticShape(shape), elementTypeOf(tensor)), tensor, groups, sizes);
}

} // namespace

Read::Read(Value tensor) : Read(tensor, llvm::to_vector(llvm::seq(rankOf(tensor)))) {}

Read::Read(Value tensor, ArrayRef<int64_t> axes) : tensor(tensor) {
  for (int64_t axis : axes)
    index.push_back(axis < 0 ? getAffineConstantExpr(0, tensor.getContext())
                             : getAffineDimExpr(axis, tensor.getContext()));
}

Read Read::spread(Value tensor, ArrayRef<int64_t> reduced) {
  Axes axes = llvm::to_vector(llvm::seq(rankOf(tensor)));
  for (int64_t axis : reduced)
    axes[axis] = -1;
  return {tensor, axes};
}

Index Elements::position(int64_t axis) const {
  // Emitted at the top of the body, since a `linalg.index` may not be nested in a branch.
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToStart(&body);
  return {b, linalg::IndexOp::create(b, axis).getResult()};
}

Indices GraphBuilder::shapeOf(Value tensor) {
  return toIndices(b, tensor::getMixedSizes(b, b.getLoc(), tensor));
}

std::string GraphBuilder::nameOf(Operand operand) {
  return ("'" + sourceNameOf(operand.value).value_or(operand.role) + "'").str();
}

Value GraphBuilder::createEmpty(ArrayRef<Index> shape, Type elementType) {
  return tensor::EmptyOp::create(b, staticShape(shape), elementType, dynamicSizes(b, shape));
}

Value GraphBuilder::createGeneric(ArrayRef<Index> shape, ArrayRef<Read> reads, Value sums,
                                  int64_t summedAxes, Body body) {
  // The body comes first, since it decides the result's type and which reads are needed.
  auto block = std::make_unique<Block>();
  for (const Read &read : reads)
    block->addArgument(elementTypeOf(read.tensor), b.getLoc());
  Value element;
  {
    OpBuilder::InsertionGuard guard(b);
    OpBuilder::Listener *listener = b.getListener();
    b.setListener(nullptr);
    b.setInsertionPointToStart(block.get());
    element = body(Elements(b, *block));
    Value before = block->addArgument(element.getType(), b.getLoc());
    if (sums)
      element = isa<FloatType>(element.getType()) ? Value(Real(b, before) + Real(b, element))
                                                  : arith::AddIOp::create(b, before, element);
    linalg::YieldOp::create(b, element);
    b.setListener(listener);
  }
  Type elementType = element.getType();
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(*block)))
    if (isOpTriviallyDead(&op))
      op.erase();

  SmallVector<utils::IteratorType> loops(shape.size(), utils::IteratorType::parallel);
  loops.append(summedAxes, utils::IteratorType::reduction);
  Values inputs;
  SmallVector<AffineMap> maps;
  for (const Read &read : reads) {
    if (block->getArgument(inputs.size()).use_empty()) {
      block->eraseArgument(inputs.size());
      continue;
    }
    inputs.push_back(read.tensor);
    maps.push_back(AffineMap::get(loops.size(), 0, read.index, b.getContext()));
  }
  maps.push_back(b.getMultiDimIdentityMap(loops.size()).getSliceMap(0, shape.size()));
  Value destination = sums ? sums : createEmpty(shape, elementType);
  auto op = linalg::GenericOp::create(b, destination.getType(), inputs, destination, maps, loops);
  op.getRegion().push_back(block.release());
  return op.getResult(0);
}

Value GraphBuilder::map(ArrayRef<Index> shape, ArrayRef<Read> reads, Body body) {
  return createGeneric(shape, reads, nullptr, 0, body);
}

Value GraphBuilder::map(ArrayRef<Read> reads, Body body) {
  return map(shapeOf(reads.front().tensor), reads, body);
}

Value GraphBuilder::copy(ArrayRef<Index> shape, const Read &read) {
  return map(shape, read, [](const Elements &at) { return at.value(0); });
}

Value GraphBuilder::sumOfTerms(ArrayRef<Index> shape, ArrayRef<Read> reads, Type type, Body term,
                               int64_t summedAxes) {
  Value zeros = map(shape, {}, [&](const Elements &) { return emitZero(b, type); });
  return createGeneric(shape, reads, zeros, summedAxes, term);
}

Value GraphBuilder::filled(ArrayRef<Index> shape, Type elementType, double value) {
  return map(shape, {}, [&](const Elements &) { return emitFloat(b, elementType, value); });
}

Value GraphBuilder::convert(Value tensor, Type elementType) {
  if (elementTypeOf(tensor) == elementType)
    return tensor;
  return map({tensor}, [&](const Elements &at) { return at[0].to(elementType); });
}

Value GraphBuilder::widen(Value tensor) {
  return convert(tensor, accumulationType(elementTypeOf(tensor)));
}

Value GraphBuilder::fit(Value tensor, Type type) {
  tensor = convert(tensor, cast<ShapedType>(type).getElementType());
  return tensor.getType() == type ? tensor : tensor::CastOp::create(b, type, tensor);
}

Value GraphBuilder::reduce(Reduction kind, ValueRange inputs, ArrayRef<int64_t> axes) {
  if (axes.empty() && kind == Reduction::Squares)
    return map({inputs[0]}, [&](const Elements &at) {
      Real element = at[0].to(b.getF64Type());
      return element * element;
    });
  if (axes.empty() && kind != Reduction::Dot)
    return widen(inputs[0]);
  if (axes.empty())
    return map({inputs[0], inputs[1]}, [](const Elements &at) { return at[0] * at[1]; });
  if (axes.size() == 1 || axes.back() != rankOf(inputs[0]) - 1)
    return TotalOp::create(b, kind, inputs, axes);
  return reduce(kind == Reduction::Max ? kind : Reduction::Sum, reduce(kind, inputs, axes.back()),
                axes.drop_back());
}

Value GraphBuilder::total(Value tensor) {
  Axes all = llvm::to_vector(llvm::seq(rankOf(tensor)));
  return dropAxes(reduce(Reduction::Sum, tensor, all), all);
}

Value GraphBuilder::slice(Value tensor, int64_t axis, Index first, Index count) {
  SmallVector<OpFoldResult> sizes = tensor::getMixedSizes(b, b.getLoc(), tensor);
  SmallVector<OpFoldResult> offsets(sizes.size(), b.getIndexAttr(0));
  SmallVector<OpFoldResult> steps(sizes.size(), b.getIndexAttr(1));
  offsets[axis] = first.toFoldResult(b);
  sizes[axis] = count.toFoldResult(b);
  return tensor::ExtractSliceOp::create(b, tensor, offsets, sizes, steps);
}

Value GraphBuilder::lengthsOf(Value offsets) {
  Index count = shapeOf(offsets)[0] - 1;
  return map({slice(offsets, 0, 0, count), slice(offsets, 0, 1, count)}, [&](const Elements &at) {
    Index begin = at.integer(0);
    return toI64(b, at.integer(1) - begin);
  });
}

Value GraphBuilder::join(Value tensor, int64_t first, int64_t end) {
  int64_t rank = rankOf(tensor), count = end - first;
  if (count == 1)
    return tensor;
  if (count > 1)
    return tensor::CollapseShapeOp::create(b, tensor, groupsAround(first, count, rank - count + 1));
  Indices shape = shapeOf(tensor);
  tensor = fit(tensor, RankedTensorType::get(staticShape(shape), elementTypeOf(tensor)));
  shape.insert(shape.begin() + first, 1);
  return expandTo(b, tensor, shape, groupsWithUnit(first, rank));
}

Value GraphBuilder::split(Value tensor, int64_t axis, ArrayRef<Index> extents) {
  if (extents.size() == 1)
    return tensor;
  // A reshape's verifier wants both sides of an axis to be known, or neither.
  Indices shape = shapeOf(tensor);
  SmallVector<int64_t> source = staticShape(shape), parts = staticShape(extents);
  source[axis] =
      ShapedType::isStaticShape(parts) ? ShapedType::getNumElements(parts) : ShapedType::kDynamic;
  tensor = fit(tensor, RankedTensorType::get(source, elementTypeOf(tensor)));
  if (extents.empty())
    return tensor::CollapseShapeOp::create(b, tensor, groupsWithUnit(axis, rankOf(tensor) - 1));
  shape.insert(shape.erase(shape.begin() + axis), extents.begin(), extents.end());
  return expandTo(b, tensor, shape, groupsAround(axis, std::ssize(extents), rankOf(tensor)));
}

Value GraphBuilder::dropAxes(Value tensor, ArrayRef<int64_t> axes) {
  for (int64_t axis : llvm::reverse(axes))
    tensor = split(tensor, axis, {});
  return tensor;
}

} // namespace sluice
