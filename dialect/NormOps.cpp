#include "Ops.h"

using namespace mlir;

namespace sluice {
namespace {

LogicalResult checkParameterType(ShapeRules &rules, Value input, Operand parameter) {
  Type type = elementTypeOf(parameter.value), inputType = elementTypeOf(input);
  if (type == inputType || type == accumulationType(inputType)) // norm_c3
    return success();
  return rules.fail(llvm::formatv("expects '{0}' to have type {1}{2}, but got {3}", parameter.role,
                                  inputType,
                                  inputType == accumulationType(inputType) ? "" : " or f32", type));
}

LogicalResult checkEps(ShapeRules &rules, double eps) {
  if (eps >= 0) // norm_c4
    return success();
  return rules.fail(llvm::formatv("expects eps to be 0 or more, but got {0:e}", eps));
}

/// Checks a scale or a bias, and refines `extents` with any static extents that it has.
LogicalResult applyParameterRules(ShapeRules &rules, Value input, int64_t axis, Operand parameter,
                                  Indices &extents) {
  if (failed(checkParameterType(rules, input, parameter)))
    return failure();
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
  int64_t axis = resolveAxis(rules, op.getAxis(), rankOf(input)).value_or(-1); // norm_c1
  if (axis < 0 || failed(checkEps(rules, op.getEps())))
    return failure();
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

template <typename Adaptor>
ResultShapes applyChannelNormRules(ShapeRules &rules, Adaptor op, std::optional<int64_t> groups) {
  Operand input{op.getInput(), "input"};
  int64_t rank = rankOf(input.value), leastRank = groups ? 2 : 3;
  if (rank < leastRank) // group_norm_c1
    return rules.fail(llvm::formatv("expects 'input' to have rank {0} or more, but got rank {1}",
                                    leastRank, rank));
  if (groups && *groups < 1) // group_norm_c2
    return rules.fail("expects 1 or more groups, but got " + Twine(*groups));
  if (op.getVariance() && !op.getStatistics())
    return rules.fail("expects statistics with variance");
  if (failed(checkEps(rules, op.getEps())))
    return failure();
  Indices extents = rules.shapeOf(input.value);
  int64_t axis = op.getChannelsLast() ? rank - 1 : 1;
  for (Operand parameter : {Operand{op.getScale(), "scale"}, Operand{op.getBias(), "bias"}}) {
    if (!parameter.value)
      continue;
    if (failed(checkParameterType(rules, input.value, parameter)))
      return failure();
    if (rankOf(parameter.value) != 1)
      return rules.fail(llvm::formatv("expects '{0}' to have rank 1, but got rank {1}",
                                      parameter.role, rankOf(parameter.value)));
    if (Index agreed = rules.requireSameExtent(input, axis, parameter, 0); agreed.constant())
      extents[axis] = agreed;
  }
  Index count = groups ? Index(*groups) : extents[axis];
  if (groups)
    rules.require(equal(extents[axis] % count, 0),
                  rules.nameOf(input) + " has {} channels, which do not form {} equal groups",
                  {extents[axis], count});
  SmallVector<ResultShape, 1> shapes{{extents, elementTypeOf(input.value)}};
  if (op.getStatistics())
    shapes.append(2, {{extents[0], count}, accumulationType(elementTypeOf(input.value))});
  return shapes;
}

LogicalResult checkOrder(ShapeRules &rules, double p) {
  return std::isnan(p) ? rules.fail("expects p to be a number, but got NaN") : success();
}

/// For axes that are all in range.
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

ResultShapes GroupNormOp::inferShapes(ShapeRules &rules, Adaptor op) {
  return applyChannelNormRules(rules, op, op.getGroups());
}

ResultShapes InstanceNormOp::inferShapes(ShapeRules &rules, Adaptor op) {
  return applyChannelNormRules(rules, op, std::nullopt);
}

SmallVector<int64_t> VectorNormOp::getReducedAxes() {
  return sortedAxes(getAxes(), rankOf(getInput()));
}

ResultShapes VectorNormOp::inferShapes(ShapeRules &rules, Adaptor op) {
  Value input = op.getInput();
  // vector_norm_c1
  ResultShapes shape = reducedShape(rules, input, op.getAxes(), op.getKeepdim());
  if (failed(shape) || failed(checkOrder(rules, op.getP()))) // vector_norm_c2
    return failure();
  for (int64_t axis : sortedAxes(op.getAxes(), rankOf(input)))
    if (op.getP() < 0 || std::isinf(op.getP())) // vector_norm_c3
      rules.require(rules.shapeOf(input)[axis] > 0,
                    "dimension " + Twine(axis) + " of " + rules.nameOf({input, "input"}) +
                        " is 0, but a negative or infinite p needs an element");
  return shape;
}

ResultShapes NormalizeOp::inferShapes(ShapeRules &rules, Adaptor op) {
  Value input = op.getInput();
  if (failed(resolveAxis(rules, op.getAxis(), rankOf(input))) ||
      failed(checkOrder(rules, op.getP())) || failed(checkEps(rules, op.getEps())))
    return failure();
  return oneResult(rules.shapeOf(input), elementTypeOf(input));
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
