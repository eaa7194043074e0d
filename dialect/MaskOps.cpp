#include "Ops.h"

using namespace mlir;

namespace sluice {

ParseResult parseDiagonal(OpAsmParser &parser,
                          std::optional<OpAsmParser::UnresolvedOperand> &dynamic,
                          IntegerAttr &constant) {
  if (failed(parser.parseOptionalKeyword("diagonal")))
    return success();
  int64_t number = 0;
  OptionalParseResult parsedNumber = parser.parseOptionalInteger(number);
  if (!parsedNumber.has_value())
    return parser.parseOperand(dynamic.emplace());
  if (number != 0)
    constant = parser.getBuilder().getI64IntegerAttr(number);
  return *parsedNumber;
}

void printDiagonal(OpAsmPrinter &printer, Operation *, Value dynamic, IntegerAttr constant) {
  if (dynamic)
    printer << " diagonal " << dynamic;
  else if (constant && constant.getInt() != 0)
    printer << " diagonal " << constant.getInt();
}

static ResultShapes applyMatrixRules(ShapeRules &rules, Value input) {
  if (rankOf(input) < 2) // triangle_c1
    return rules.fail("expects 'input' to have rank 2 or more, but got rank " +
                      Twine(rankOf(input)));
  return oneResult(rules.shapeOf(input), elementTypeOf(input));
}

template <typename Adaptor>
static ResultShapes applyTriangleRules(ShapeRules &rules, Adaptor op) {
  if (op.getDiagonal() && op.getStaticDiagonal() != 0)
    return rules.fail("expects one diagonal, but got both a value and a number");
  return applyMatrixRules(rules, op.getInput());
}

/// Folds a constant diagonal operand into the attribute. Also merges two nested masks of the same
/// kind into one, with the stricter diagonal.
template <typename Op, typename IsStricter>
static OpFoldResult foldDiagonal(Op op, Attribute constantDiagonal, IsStricter isStricter) {
  if (auto constant = dyn_cast_if_present<IntegerAttr>(constantDiagonal)) {
    op.getDiagonalMutable().clear();
    op.setStaticDiagonal(constant.getInt());
    return op.getResult();
  }
  auto inner = op.getInput().template getDefiningOp<Op>();
  if (!inner || inner.getDiagonal() || op.getDiagonal())
    return {};
  op.setStaticDiagonal(std::min(op.getStaticDiagonal(), inner.getStaticDiagonal(), isStricter));
  op.getInputMutable().assign(inner.getInput());
  return op.getResult();
}

ResultShapes TrilOp::inferShapes(ShapeRules &rules, Adaptor op) {
  return applyTriangleRules(rules, op);
}

ResultShapes TriuOp::inferShapes(ShapeRules &rules, Adaptor op) {
  return applyTriangleRules(rules, op);
}

ResultShapes CausalSoftmaxOp::inferShapes(ShapeRules &rules, Adaptor op) {
  ResultShapes shapes = applyMatrixRules(rules, op.getInput());
  if (failed(shapes) || op.getDiagonal())
    return shapes;
  ArrayRef<Index> matrix = ArrayRef(shapes->front().extents).take_back(2);
  rules.require(matrix[0] <= matrix[1], // causal_softmax_c2
                rules.nameOf({op.getInput(), "input"}) +
                    " has {} rows and {} columns, but a causal mask needs a column for each row",
                matrix);
  return shapes;
}

ResultShapes CausalSoftmaxGradOp::inferShapes(ShapeRules &rules, Adaptor op) {
  if (failed(applyMatrixRules(rules, op.getInput())))
    return failure();
  if (rankOf(op.getGrad()) != rankOf(op.getInput()))
    return rules.fail("expects 'grad' to have the rank of 'input'");
  return oneResult(rules.shapeOf(op.getInput()), accumulationType(elementTypeOf(op.getInput())));
}

OpFoldResult TrilOp::fold(FoldAdaptor constants) {
  int64_t columns = getType().getShape().back();
  if (!getDiagonal() && ShapedType::isStatic(columns) && getStaticDiagonal() >= columns - 1)
    return getInput();
  return foldDiagonal(*this, constants.getDiagonal(), std::less<>());
}

OpFoldResult TriuOp::fold(FoldAdaptor constants) {
  int64_t rows = getType().getShape().drop_back().back();
  if (!getDiagonal() && ShapedType::isStatic(rows) && getStaticDiagonal() <= 1 - rows)
    return getInput();
  return foldDiagonal(*this, constants.getDiagonal(), std::greater<>());
}

} // namespace sluice
