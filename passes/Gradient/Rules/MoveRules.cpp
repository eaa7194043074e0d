// Ops that only move elements: pads, masks, blocks, slices and reshapes.
#include "Gradient/Backward.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;

namespace sluice {
namespace {

using Sizes = SmallVector<OpFoldResult>;

Sizes toSizes(Emitter &b, ArrayRef<Index> indices) {
  return llvm::map_to_vector(indices, [&](Index index) { return index.toFoldResult(b); });
}

Value slice(Emitter &b, Value whole, ArrayRef<Index> offsets, ArrayRef<Index> sizes) {
  // The verifier refuses an offset at the end of an axis, even for an empty slice.
  if (llvm::any_of(sizes, [](Index size) { return size.is(0); }))
    return GraphBuilder(b).filled(sizes, elementTypeOf(whole), 0);
  return tensor::ExtractSliceOp::create(b, whole, toSizes(b, offsets), toSizes(b, sizes),
                                        Sizes(sizes.size(), b.getIndexAttr(1)));
}

Value padWithZeros(Emitter &b, Value input, ArrayRef<Index> shape, ArrayRef<Index> low,
                   ArrayRef<Index> high) {
  return PadOp::create(b, RankedTensorType::get(staticShape(shape), elementTypeOf(input)),
                       PadMode::Constant, input, toSizes(b, low), toSizes(b, high));
}

void differentiatePad(Backward &backward, PadOp op) {
  Emitter &b = backward.b;
  GraphBuilder &graph = backward.graph;
  Value grad = backward.gradOf(op);
  Indices low = toIndices(b, op.getMixedLow()), high = toIndices(b, op.getMixedHigh());
  if (op.getMode() != PadMode::Constant) {
    for (auto [axis, before, after] : llvm::enumerate(low, high))
      if (!before.is(0) || !after.is(0))
        grad = PadGradOp::create(b, op.getMode(), grad, axis, before.toValue(b), after.toValue(b));
    return backward.add(op.getInput(), grad);
  }
  Indices shape = graph.shapeOf(op.getInput());
  auto negated = [](ArrayRef<Index> amounts) {
    return llvm::map_to_vector(amounts, [](Index amount) { return 0 - amount; });
  };
  backward.add(op.getInput(), padWithZeros(b, grad, shape, negated(low), negated(high)));
  if (!backward.wants(op.getFill()))
    return;
  backward.add(op.getFill(), graph.total(graph.map({grad}, [&](const Elements &at) {
    Condition isInside = true;
    for (int64_t axis = 0; axis < std::ssize(shape); ++axis)
      isInside = isInside & inRange(at.position(axis) - low[axis], shape[axis]);
    return select(isInside, 0, at[0]);
  })));
}

template <typename Op>
void differentiateTriangle(Backward &backward, Op op) {
  backward.add(op.getInput(), Op::create(backward.b, backward.gradOf(op), op.getDiagonal(),
                                         op.getStaticDiagonal()));
}

void differentiateBlockDiag(Backward &backward, BlockDiagOp op) {
  GraphBuilder &graph = backward.graph;
  Index row = 0, column = 0;
  for (Value block : op.getBlocks()) {
    auto [height, width] = BlockDiagOp::blockSize(graph.shapeOf(block));
    if (backward.wants(block))
      backward.add(block, graph.dropAxes(slice(backward.b, backward.gradOf(op), {row, column},
                                               {height, width}),
                                         llvm::to_vector(llvm::seq(2 - rankOf(block)))));
    row = row + height;
    column = column + width;
  }
}

void differentiateConcat(Backward &backward, tensor::ConcatOp op) {
  Indices offsets(rankOf(op), 0);
  for (Value part : op.getInputs()) {
    Indices sizes = backward.graph.shapeOf(part);
    if (backward.wants(part))
      backward.add(part, slice(backward.b, backward.gradOf(op), offsets, sizes));
    offsets[op.getDim()] = offsets[op.getDim()] + sizes[op.getDim()];
  }
}

void requireDistinctElements(Emitter &b, OffsetSizeAndStrideOpInterface op) {
  for (auto [size, stride] :
       llvm::zip(toIndices(b, op.getMixedSizes()), toIndices(b, op.getMixedStrides())))
    emitRequire(b, notEqual(stride, 0) | (size <= 1), "a slice in steps of 0 has no gradient");
}

void differentiateExtractSlice(Backward &backward, tensor::ExtractSliceOp op) {
  Emitter &b = backward.b;
  Value grad = backward.gradOf(op);
  Indices shape = backward.graph.shapeOf(op.getSource());
  if (!op.hasUnitStride()) {
    requireDistinctElements(b, op);
    Value zeros = backward.graph.filled(shape, elementTypeOf(op), 0);
    return backward.add(op.getSource(),
                        tensor::InsertSliceOp::create(b, grad, zeros, op.getMixedOffsets(),
                                                      op.getMixedSizes(), op.getMixedStrides()));
  }
  for (llvm::SmallBitVector dropped = op.getDroppedDims(); int axis : dropped.set_bits())
    grad = backward.graph.join(grad, axis, axis);
  Indices low, high;
  for (auto [extent, offset, size] :
       llvm::zip(shape, toIndices(b, op.getMixedOffsets()), toIndices(b, op.getMixedSizes()))) {
    // An empty slice may start anywhere.
    low.push_back(size.constant().value_or(0) > 0 ? offset : clamp(offset, 0, extent - size));
    high.push_back(extent - size - low.back());
  }
  backward.add(op.getSource(), padWithZeros(b, grad, shape, low, high));
}

void differentiateInsertSlice(Backward &backward, tensor::InsertSliceOp op) {
  Emitter &b = backward.b;
  GraphBuilder &graph = backward.graph;
  Value grad = backward.gradOf(op);
  requireDistinctElements(b, op);
  Sizes offsets = op.getMixedOffsets(), sizes = op.getMixedSizes(), strides = op.getMixedStrides();
  backward.add(op.getSource(), tensor::ExtractSliceOp::create(b, op.getSourceType(), grad, offsets,
                                                              sizes, strides));
  Value zeros = graph.filled(graph.shapeOf(op.getSource()), elementTypeOf(op), 0);
  backward.add(op.getDest(), tensor::InsertSliceOp::create(b, graph.fit(zeros, op.getSourceType()),
                                                           grad, offsets, sizes, strides));
}

void differentiateExtract(Backward &backward, tensor::ExtractOp op) {
  GraphBuilder &graph = backward.graph;
  Indices index = toIndices(backward.b, op.getIndices());
  backward.add(op.getTensor(), graph.map(graph.shapeOf(op.getTensor()), {backward.gradOf(op)},
                                         [&](const Elements &at) {
                                           Condition isRead = true;
                                           for (int64_t axis = 0; axis < std::ssize(index); ++axis)
                                             isRead =
                                                 isRead & equal(at.position(axis), index[axis]);
                                           return select(isRead, at[0], 0);
                                         }));
}

void differentiateFromElements(Backward &backward, tensor::FromElementsOp op) {
  Indices shape = backward.graph.shapeOf(op);
  for (auto [number, element] : llvm::enumerate(op.getElements())) {
    if (!backward.wants(element))
      continue;
    SmallVector<AffineExpr> index;
    for (Index position : delinearize(static_cast<int64_t>(number), shape))
      index.push_back(backward.b.getAffineConstantExpr(position.constant().value_or(0)));
    backward.add(element, backward.graph.map({}, Read(backward.gradOf(op), index),
                                             [](const Elements &at) { return at.value(0); }));
  }
}

void differentiateCast(Backward &backward, tensor::CastOp op) {
  backward.add(op.getSource(), backward.gradOf(op));
}

void differentiateCollapse(Backward &backward, tensor::CollapseShapeOp op) {
  Emitter &b = backward.b;
  Sizes sizes = toSizes(b, backward.graph.shapeOf(op.getSrc()));
  for (auto [size, extent] : llvm::zip(sizes, op.getSrcType().getShape()))
    if (ShapedType::isDynamic(extent))
      size = Index(b, size).toValue(b);
  backward.add(op.getSrc(), tensor::ExpandShapeOp::create(b, op.getSrcType(), backward.gradOf(op),
                                                          op.getReassociationIndices(), sizes));
}

void differentiateExpand(Backward &backward, tensor::ExpandShapeOp op) {
  backward.add(op.getSrc(), tensor::CollapseShapeOp::create(backward.b, backward.gradOf(op),
                                                            op.getReassociationIndices()));
}

} // namespace

void registerMoveRules(DialectRegistry &registry) {
  attachRules<SluiceDialect, differentiatePad, differentiateTriangle<TrilOp>,
              differentiateTriangle<TriuOp>, differentiateBlockDiag>(registry);
  attachRules<tensor::TensorDialect, differentiateConcat, differentiateExtractSlice,
              differentiateInsertSlice, differentiateExtract, differentiateFromElements,
              differentiateCast, differentiateCollapse, differentiateExpand>(registry);
}

} // namespace sluice
