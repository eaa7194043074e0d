#include "Ops.h"

using namespace mlir;

namespace sluice {

ResultShapes ReduceOp::inferShapes(ShapeRules &rules, Adaptor op) {
  Type type = elementTypeOf(op.getInput());
  if (op.getKind() == ReduceKind::Mean && !isa<FloatType>(type)) // reduce_c2
    return rules.fail(llvm::formatv("expects floats for a mean, but got {0}", type));
  if (op.getKind() == ReduceKind::Sum && type.isInteger(1)) // reduce_c2
    return rules.fail("expects numbers for a sum, but got i1");
  Value input = op.getInput();
  ResultShapes shape = reducedShape(rules, input, op.getAxes(), op.getKeepdim()); // reduce_c1
  bool picks = op.getKind() == ReduceKind::Max || op.getKind() == ReduceKind::Min;
  if (succeeded(shape) && picks && !op.getMayBeEmpty()) // reduce_c3
    for (int64_t axis : sortedAxes(op.getAxes(), rankOf(input)))
      rules.require(rules.shapeOf(input)[axis] > 0,
                    "dimension " + Twine(axis) + " of " + rules.nameOf({input, "input"}) +
                        " is 0, but a maximum or a minimum needs an element");
  return shape;
}

void ReduceOp::recordSigns() {
  if (elementTypeOf(getInput()).isUnsignedInteger())
    setIsUnsigned(true);
}

ResultShapes SoftmaxOp::inferShapes(ShapeRules &rules, Adaptor op) {
  Value input = op.getInput();
  if (failed(resolveAxis(rules, op.getAxis(), rankOf(input)))) // softmax_c1
    return failure();
  return oneResult(rules.shapeOf(input), elementTypeOf(input));
}

} // namespace sluice
