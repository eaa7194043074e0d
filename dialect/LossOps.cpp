#include "Ops.h"

using namespace mlir;

namespace sluice {
namespace {

/// `column` has one value for each row of `matrix`.
LogicalResult applyColumnRules(ShapeRules &rules, Operand matrix, Operand column) {
  Indices shape = rules.shapeOf(column.value);
  if (shape.size() != 1 && shape.size() != 2) // hsigmoid_loss_c2
    return rules.fail(llvm::formatv("expects '{0}' to have rank 1 or 2, but got rank {1}",
                                    column.role, shape.size()));
  if (shape.size() == 2)
    rules.require(equal(shape[1], 1),
                  "dimension 1 of " + rules.nameOf(column) + " is {}, but must be 1", shape[1]);
  rules.requireSameExtent(matrix, 0, column, 0);
  return success();
}

/// Gives the number of slots in a path.
FailureOr<Index> applyTreeRules(ShapeRules &rules, HSigmoidLossOp::Adaptor op) {
  std::optional<int64_t> classes = op.getNumClasses();
  Operand table{op.getPathTable(), "path_table"}, code{op.getPathCode(), "path_code"};
  if (classes && (*classes < 2 || *classes >= sizeLimit)) // hsigmoid_loss_c3
    return rules.fail("expects num_classes in [2, 2^56), but got " + Twine(*classes));
  if (!table.value != !code.value) // hsigmoid_loss_c4
    return rules.fail("expects 'path_table' and 'path_code' together");
  if (table.value) {
    rules.requireSameExtent({op.getInput(), "input"}, 0, table, 0);
    rules.requireSameExtent(table, 0, code, 0);
    return rules.requireSameExtent(table, 1, code, 1);
  }
  if (!classes)
    return rules.fail("expects num_classes or a custom tree");
  Index nodes = rules.shapeOf(op.getWeight())[0];
  rules.require(equal(nodes, *classes - 1),
                rules.nameOf({op.getWeight(), "weight"}) + " has {} rows, but {} classes need {}",
                {nodes, *classes, *classes - 1});
  return Index(HSigmoidLossOp::depthOf(*classes));
}

} // namespace

ResultShapes HSigmoidLossOp::inferShapes(ShapeRules &rules, Adaptor op) {
  Operand input{op.getInput(), "input"}, weight{op.getWeight(), "weight"};
  Operand bias{op.getBias(), "bias"};
  for (Operand matrix : {input, weight, Operand{op.getPathTable(), "path_table"},
                         Operand{op.getPathCode(), "path_code"}}) // hsigmoid_loss_c1
    if (matrix.value && rankOf(matrix.value) != 2)
      return rules.fail(llvm::formatv("expects '{0}' to have rank 2, but got rank {1}", matrix.role,
                                      rankOf(matrix.value)));
  Type type = elementTypeOf(input.value);
  for (Operand other : {weight, bias})
    if (other.value && elementTypeOf(other.value) != type)
      return rules.fail(llvm::formatv("expects '{0}' to have type {1}, but got {2}", other.role,
                                      type, elementTypeOf(other.value)));
  rules.requireSameExtent(input, 1, weight, 1);
  FailureOr<Index> slots = applyTreeRules(rules, op);
  if (failed(slots) || failed(applyColumnRules(rules, input, {op.getLabel(), "label"})) ||
      (bias.value && failed(applyColumnRules(rules, weight, bias))))
    return failure();
  Index samples = rules.shapeOf(input.value)[0];
  return SmallVector<ResultShape, 1>{{{samples, 1}, type}, {{samples, *slots}, type}};
}

} // namespace sluice
