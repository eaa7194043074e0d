#include "Ops.h"

using namespace mlir;

namespace sluice {
namespace {

/// Checks a scale or a bias, and sharpens `extents` with what it knows.
LogicalResult applyParameterRules(ShapeRules &rules, Value input, int64_t axis, Operand parameter,
                                  Indices &extents) {
  Type type = elementTypeOf(parameter.value), inputType = elementTypeOf(input);
  if (type != inputType && type != accumulationType(inputType)) // norm_c3
    return rules.fail(
        llvm::formatv("expects '{0}' to have type {1}{2}, but got {3}", parameter.role, inputType,
                      inputType == accumulationType(inputType) ? "" : " or f32", type));
  Indices shape = rules.shapeOf(parameter.value);
  ArrayRef<Index> row = ArrayRef(extents).drop_front(axis);
  if (shape.size() == row.size()) { // norm_c2
    for (int64_t own = 0; own < static_cast<int64_t>(shape.size()); ++own) {
      Index agreed = rules.requireSameExtent({input, "input"}, axis + own, parameter, own);
      if (agreed.constant())
        extents[axis + own] = agreed;
    }
    return success();
  }
  if (shape.size() != 1)
    return rules.fail(
        llvm::formatv("expects '{0}' to have rank 1{1}, but got rank {2}", parameter.role,
                      row.size() == 1 ? "" : " or " + std::to_string(row.size()), shape.size()));
  Index count = saturatingProduct(row);
  rules.require(equal(shape[0], count),
                rules.nameOf(parameter) + " has {} elements, but a row of " +
                    rules.nameOf({input, "input"}) + " has {}",
                {shape[0], count});
  return success();
}

template <typename Adaptor>
ResultShapes applyNormRules(ShapeRules &rules, Adaptor op, Value bias, int numStatistics) {
  Value input = op.getInput();
  int64_t rank = rankOf(input), axis = fromEndIfNegative(op.getAxis(), rank);
  if (axis < 0 || axis >= rank) // norm_c1
    return rules.fail(llvm::formatv("expects an axis of 'input', which has rank {0}, but got {1}",
                                    rank, op.getAxis()));
  if (!(op.getEps() >= 0)) // norm_c4
    return rules.fail(llvm::formatv("expects eps to be 0 or more, but got {0:e}", op.getEps()));
  Indices extents = rules.shapeOf(input);
  for (Operand parameter : {Operand{op.getScale(), "scale"}, Operand{bias, "bias"}})
    if (parameter.value && failed(applyParameterRules(rules, input, axis, parameter, extents)))
      return failure();

  SmallVector<ResultShape, 1> shapes{{extents, elementTypeOf(input)}};
  if (op.getStatistics())
    shapes.append(numStatistics, {Indices(ArrayRef(extents).take_front(axis)),
                                  accumulationType(elementTypeOf(input))});
  return shapes;
}

template <typename Op>
LogicalResult dropUnusedStatistics(Op op, PatternRewriter &rewriter,
                                   typename Op::Properties plain) {
  if (!op.getStatistics() || !op.getRowStatistics().use_empty())
    return rewriter.notifyMatchFailure(op, "the statistics are absent or in use");
  plain.statistics = nullptr;
  SmallVector<Value> results(op->getNumResults());
  results[0] = Op::create(rewriter, op.getLoc(), TypeRange(op.getResult().getType()),
                          op->getOperands(), plain)
                   .getResult();
  rewriter.replaceOp(op, results);
  return success();
}

} // namespace

ResultShapes LayerNormOp::inferShapes(ShapeRules &rules, Adaptor op) {
  if (op.getVariance() && !op.getStatistics()) // layer_norm_c5
    return rules.fail("expects statistics with variance");
  return applyNormRules(rules, op, op.getBias(), /*numStatistics=*/2);
}

ResultShapes RmsNormOp::inferShapes(ShapeRules &rules, Adaptor op) {
  return applyNormRules(rules, op, /*bias=*/nullptr, /*numStatistics=*/1);
}

LogicalResult LayerNormOp::canonicalize(LayerNormOp op, PatternRewriter &rewriter) {
  Properties plain = op.getProperties();
  plain.variance = nullptr;
  return dropUnusedStatistics(op, rewriter, plain);
}

LogicalResult RmsNormOp::canonicalize(RmsNormOp op, PatternRewriter &rewriter) {
  return dropUnusedStatistics(op, rewriter, op.getProperties());
}

} // namespace sluice
