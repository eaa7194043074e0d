// Upstream ops leave a mismatch of `?` sizes undefined. These rules make it an error.
#include "Ops.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;

namespace sluice {
namespace {

Indices indicesOf(ShapeRules &rules, ArrayRef<OpFoldResult> operands) {
  Indices indices;
  for (OpFoldResult operand : operands)
    indices.push_back(rules.indexOf(operand));
  return indices;
}

ResultShapes shapeLike(ShapeRules &rules, Value source, Value result) {
  return oneResult(rules.shapeOf(source), elementTypeOf(result));
}

ResultShapes apply(ShapeRules &rules, tensor::EmptyOp op) {
  return oneResult(indicesOf(rules, op.getMixedSizes()), elementTypeOf(op));
}

ResultShapes apply(ShapeRules &rules, arith::ConstantOp op) {
  return oneResult(rules.ShapeRules::shapeOf(op), elementTypeOf(op));
}

ResultShapes apply(ShapeRules &rules, tensor::FromElementsOp op) {
  return oneResult(rules.ShapeRules::shapeOf(op), elementTypeOf(op));
}

ResultShapes apply(ShapeRules &rules, tensor::CastOp op) {
  return shapeLike(rules, op.getSource(), op);
}

ResultShapes apply(ShapeRules &rules, tensor::CollapseShapeOp op) {
  Indices source = rules.shapeOf(op.getSrc()), extents;
  for (const ReassociationIndices &group : op.getReassociationIndices())
    extents.push_back(saturatingProduct(ArrayRef(source).slice(group.front(), group.size())));
  if (extents.empty())
    rules.require(equal(saturatingProduct(source), 1),
                  rules.nameOf({op.getSrc(), "source"}) + " must have one element, but has {}",
                  saturatingProduct(source));
  return oneResult(extents, elementTypeOf(op));
}

ResultShapes apply(ShapeRules &rules, tensor::ExpandShapeOp op) {
  Indices source = rules.shapeOf(op.getSrc());
  Indices extents = indicesOf(rules, op.getMixedOutputShape());
  for (auto [axis, group] : llvm::enumerate(op.getReassociationIndices())) {
    Index product = saturatingProduct(ArrayRef(extents).slice(group.front(), group.size()));
    rules.require(equal(product, source[axis]),
                  "dimension " + Twine(axis) + " of " + rules.nameOf({op.getSrc(), "source"}) +
                      " is {}, but is split into sizes whose product is {}",
                  {source[axis], product});
  }
  return oneResult(extents, elementTypeOf(op));
}

/// Requires a slice to lie within `whole`, and gives its sizes.
Indices applySliceRules(ShapeRules &rules, OffsetSizeAndStrideOpInterface op, Operand whole) {
  Indices extents = rules.shapeOf(whole.value);
  Indices offsets = indicesOf(rules, op.getMixedOffsets());
  Indices sizes = indicesOf(rules, op.getMixedSizes());
  Indices strides = indicesOf(rules, op.getMixedStrides());
  for (auto [axis, extent, offset, size, stride] :
       llvm::enumerate(extents, offsets, sizes, strides)) {
    // Compares by division, since `(size - 1) * stride` could overflow.
    Index room = select(stride < 0, offset, extent - 1 - offset);
    Condition fits = equal(stride, 0) | (size - 1 <= room / max(stride, 0 - stride));
    rules.require(equal(size, 0) | ((size > 0) & inRange(offset, extent) & fits &
                                    inRange(stride + sizeLimit, 2 * sizeLimit)),
                  "a slice takes {} elements from {} in steps of {}, but dimension " + Twine(axis) +
                      " of " + rules.nameOf(whole) + " is {}",
                  {size, offset, stride, extent});
  }
  return sizes;
}

ResultShapes apply(ShapeRules &rules, tensor::ExtractSliceOp op) {
  Indices sizes = applySliceRules(rules, op, {op.getSource(), "source"}), extents;
  llvm::SmallBitVector dropped = op.getDroppedDims();
  for (auto [axis, size] : llvm::enumerate(sizes))
    if (!dropped[axis])
      extents.push_back(size);
  return oneResult(extents, elementTypeOf(op));
}

ResultShapes apply(ShapeRules &rules, tensor::InsertSliceOp op) {
  Indices sizes = applySliceRules(rules, op, {op.getDest(), "destination"});
  Indices source = rules.shapeOf(op.getSource());
  llvm::SmallBitVector dropped = op.getDroppedDims();
  int64_t sourceAxis = 0;
  for (auto [axis, size] : llvm::enumerate(sizes)) {
    if (dropped[axis])
      continue;
    rules.require(equal(source[sourceAxis], size),
                  "dimension " + Twine(sourceAxis) + " of " +
                      rules.nameOf({op.getSource(), "source"}) + " is {}, but its slice takes {}",
                  {source[sourceAxis], size});
    ++sourceAxis;
  }
  return shapeLike(rules, op.getDest(), op);
}

ResultShapes apply(ShapeRules &rules, tensor::ConcatOp op) {
  Value first = op.getInputs().front();
  auto joined = static_cast<int64_t>(op.getDim());
  Indices extents = rules.shapeOf(first), parts{extents[joined]};
  for (Value input : op.getInputs().drop_front()) {
    parts.push_back(rules.shapeOf(input)[joined]);
    for (int64_t axis = 0; axis < rankOf(first); ++axis)
      if (axis != joined)
        rules.requireSameExtent({first, "first part"}, axis, {input, "later part"}, axis);
  }
  extents[joined] = saturatingSum(parts);
  return oneResult(extents, elementTypeOf(op));
}

bool hasOnlyPositiveDivisors(AffineExpr root) {
  WalkResult search = root.walk([](AffineExpr expr) {
    auto binary = dyn_cast<AffineBinaryOpExpr>(expr);
    if (!binary || expr.getKind() == AffineExprKind::Add || expr.getKind() == AffineExprKind::Mul)
      return WalkResult::advance();
    auto divisor = dyn_cast<AffineConstantExpr>(binary.getRHS());
    return divisor && divisor.getValue() > 0 ? WalkResult::advance() : WalkResult::interrupt();
  });
  return !search.wasInterrupted();
}

ResultShapes apply(ShapeRules &rules, linalg::GenericOp op) {
  // For each loop, the first operand axis that gives its length, and the best known length.
  struct Loop {
    Operand operand;
    int64_t axis;
    Index length;
  };
  SmallVector<Loop> loops(op.getNumLoops());
  for (OpOperand &use : op->getOpOperands()) {
    Operand operand{use.get(), op.isDpsInit(&use) ? "outs" : "ins"};
    for (auto [axis, expr] : llvm::enumerate(op.getMatchingIndexingMap(&use).getResults())) {
      Index extent = rules.shapeOf(use.get())[axis];
      auto dimension = dyn_cast<AffineDimExpr>(expr);
      if (!hasOnlyPositiveDivisors(expr))
        return rules.fail("expects an indexing map to divide only by constants above 0");
      if (!dimension)
        continue; // Checked as it is read.
      Loop &loop = loops[dimension.getPosition()];
      if (loop.operand.value)
        rules.requireSameExtent(loop.operand, loop.axis, operand, static_cast<int64_t>(axis));
      else
        loop = {operand, static_cast<int64_t>(axis), extent};
      if (extent.constant())
        loop.length = extent;
    }
  }
  SmallVector<ResultShape, 1> shapes;
  for (OpResult result : op->getResults()) {
    AffineMap map = op.getIndexingMapMatchingResult(result);
    if (map != op.getIndexingMapMatchingResult(op->getResult(0)) || !map.isProjectedPermutation())
      return rules.fail("expects one map for all 'outs', in which each axis is a loop of its own, "
                        "or has extent 1 and is at 0");
    ResultShape &shape = shapes.emplace_back(ResultShape{{}, elementTypeOf(result)});
    for (unsigned axis = 0; axis < map.getNumResults(); ++axis)
      shape.extents.push_back(loops[map.getDimPosition(axis)].length);
  }
  return shapes;
}

template <typename Op>
struct Model : ShapeRulesOpInterface::ExternalModel<Model<Op>, Op> {
  ResultShapes applyShapeRules(Operation *op, ShapeRules &rules) const {
    return apply(rules, cast<Op>(op));
  }
};

template <typename Dialect, typename... Ops>
void attach(DialectRegistry &registry) {
  registry.addExtension(+[](MLIRContext *context, Dialect *) {
    (Ops::template attachInterface<Model<Ops>>(*context), ...);
  });
}

} // namespace

void registerUpstreamShapeRules(DialectRegistry &registry) {
  attach<arith::ArithDialect, arith::ConstantOp>(registry);
  attach<linalg::LinalgDialect, linalg::GenericOp>(registry);
  attach<tensor::TensorDialect, tensor::CastOp, tensor::CollapseShapeOp, tensor::ConcatOp,
         tensor::EmptyOp, tensor::ExpandShapeOp, tensor::ExtractSliceOp, tensor::FromElementsOp,
         tensor::InsertSliceOp>(registry);
}

} // namespace sluice
