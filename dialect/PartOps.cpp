#include "Ops.h"

using namespace mlir;

namespace sluice {
namespace {

using Shapes = SmallVector<ResultShape, 1>;

Type wideTypeOf(Value tensor) { return accumulationType(elementTypeOf(tensor)); }
Type i64Beside(Value value) { return IntegerType::get(value.getContext(), 64); }

LogicalResult requireRank(ShapeRules &rules, ArrayRef<Value> tensors, int64_t rank) {
  for (Value tensor : tensors)
    if (tensor && rankOf(tensor) != rank)
      return rules.fail(llvm::formatv("expects rank {0}, but got {1}", rank, tensor.getType()));
  return success();
}

} // namespace

ResultShapes TotalOp::inferShapes(ShapeRules &rules, Adaptor op) {
  if (op.getInputs().size() != (op.getKind() == Reduction::Dot ? 2 : 1))
    return rules.fail("expects two inputs for dot, and otherwise one");
  Value input = op.getInputs().front();
  Indices extents = rules.shapeOf(input);
  if (failed(requireRank(rules, op.getInputs().back(), rankOf(input))))
    return failure();
  for (int64_t axis : op.getAxes()) {
    if (axis < 0 || axis >= rankOf(input) - (op.getAxes().size() == 1 ? 0 : 1))
      return rules.fail("expects the last axis alone, or any of the others");
    extents[axis] = 1;
  }
  return oneResult(extents, op.getKind() == Reduction::Squares
                                ? Float64Type::get(input.getContext())
                                : wideTypeOf(input));
}

ResultShapes KeepRowsOp::inferShapes(ShapeRules &rules, Adaptor op) {
  return oneResult(rules.shapeOf(op.getInput()), elementTypeOf(op.getInput()));
}

ResultShapes GatherRowsOp::inferShapes(ShapeRules &rules, Adaptor op) {
  if (failed(requireRank(rules, op.getTable(), 2)))
    return failure();
  Indices extents = rules.shapeOf(op.getIds());
  extents.push_back(rules.shapeOf(op.getTable())[1]);
  return oneResult(extents, elementTypeOf(op.getTable()));
}

ResultShapes BagNumbersOp::inferShapes(ShapeRules &rules, Adaptor op) {
  if (failed(requireRank(rules, {op.getIds(), op.getOffsets()}, 1)))
    return failure();
  return oneResult(rules.shapeOf(op.getIds()), i64Beside(op.getIds()));
}

ResultShapes BagWinnersOp::inferShapes(ShapeRules &rules, Adaptor op) {
  if (failed(requireRank(rules, {op.getIds(), op.getOffsets()}, 1)) ||
      failed(requireRank(rules, op.getRows(), 2)))
    return failure();
  Index bags = rules.shapeOf(op.getOffsets())[0] - (op.getIncludeLastOffset() ? 1 : 0);
  return oneResult({bags, rules.shapeOf(op.getRows())[1]}, i64Beside(op.getIds()));
}

ResultShapes SortIdsOp::inferShapes(ShapeRules &rules, Adaptor op) {
  if (failed(requireRank(rules, op.getIds(), 1)))
    return failure();
  Type type = i64Beside(op.getIds());
  Index size = rules.shapeOf(op.getIds())[0], height = rules.indexOf(op.getHeight());
  Index room = min(size, height);
  return Shapes{{{size}, type},
                {{room + 1}, type},
                {{room}, type},
                {{}, type},
                {{op.getByRow() ? height : 0}, type}};
}

ResultShapes SumRunsOp::inferShapes(ShapeRules &rules, Adaptor op) {
  if (failed(requireRank(rules, {op.getOrder(), op.getStarts(), op.getRuns()}, 1)) ||
      failed(requireRank(rules, op.getUpdates(), 2)))
    return failure();
  Index height =
      op.getRuns() ? rules.shapeOf(op.getRuns())[0] : rules.shapeOf(op.getStarts())[0] - 1;
  return oneResult({height, rules.shapeOf(op.getUpdates())[1]}, wideTypeOf(op.getUpdates()));
}

ResultShapes PadGradOp::inferShapes(ShapeRules &rules, Adaptor op) {
  Indices extents = rules.shapeOf(op.getGrad());
  if (op.getAxis() < 0 || op.getAxis() >= std::ssize(extents) || op.getMode() == PadMode::Constant)
    return rules.fail("expects an axis of 'grad', and a mode other than constant");
  Index &extent = extents[op.getAxis()];
  extent = extent - (rules.indexOf(op.getLow()) + rules.indexOf(op.getHigh()));
  return oneResult(extents, wideTypeOf(op.getGrad()));
}

ResultShapes NormGradOp::inferShapes(ShapeRules &rules, Adaptor op) {
  Indices extents = rules.shapeOf(op.getInput());
  if (failed(requireRank(rules, {op.getInput(), op.getGrad()},
                         std::max<int64_t>(std::ssize(extents), 1))) ||
      failed(requireRank(rules, op.getScale(), 1)))
    return failure();
  Shapes shapes{{extents, wideTypeOf(op.getInput())}};
  shapes.append(op.getOfScale() + op.getOfBias(), {{extents.back()}, wideTypeOf(op.getInput())});
  return shapes;
}

ResultShapes GroupNormGradOp::inferShapes(ShapeRules &rules, Adaptor op) {
  Indices extents = rules.shapeOf(op.getInput());
  if (failed(requireRank(rules, {op.getInput(), op.getGrad()},
                         std::max<int64_t>(std::ssize(extents), 2))) ||
      failed(requireRank(rules, op.getScale(), 1)))
    return failure();
  Shapes shapes{{extents, wideTypeOf(op.getInput())}};
  Index channels = op.getChannelsLast() ? extents.back() : extents[1];
  shapes.append(2, {{extents[0], channels}, wideTypeOf(op.getInput())});
  return shapes;
}

} // namespace sluice
