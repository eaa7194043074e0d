#include "Ops.h"

using namespace mlir;

namespace sluice {

ResultShapes ProductOp::inferShapes(ShapeRules &rules, Adaptor op) {
  Indices extents = rules.shapeOf(op.getLhs()), rhs = rules.shapeOf(op.getRhs());
  std::optional<int64_t> packed = op.getPackedColumns();
  if (extents.size() < 2 ||
      (packed ? rhs.size() != 3 : rhs.size() < 2 || rhs.size() > extents.size()))
    return rules.fail("expects rows and a matrix, after the axes of any batch");
  extents.back() = packed ? Index(*packed) : rhs.end()[op.getTransposed() ? -2 : -1];
  Type type = elementTypeOf(op.getLhs());
  return oneResult(extents,
                   isa<FloatType>(type) ? accumulationType(type) : elementTypeOf(op.getRhs()));
}

ResultShapes QuantizeRowsOp::inferShapes(ShapeRules &rules, Adaptor op) {
  Indices codes = rules.shapeOf(op.getInput());
  if (codes.size() < 2)
    return rules.fail("expects rows");
  Builder b(op.getInput().getContext());
  SmallVector<ResultShape, 1> results(4, {Indices(ArrayRef(codes).drop_back()), b.getF32Type()});
  codes.back() = roundUp(codes.back(), codesPerWord);
  results[0] = {codes, b.getI8Type()};
  return results;
}

ResultShapes PackPanelsOp::inferShapes(ShapeRules &rules, Adaptor op) {
  Indices matrix = rules.shapeOf(op.getMatrix());
  if (matrix.size() != 2)
    return rules.fail("expects a matrix");
  if (op.getTransposed())
    std::swap(matrix[0], matrix[1]);
  return oneResult({divideCeil(matrix[1], panelColumns), matrix[0], panelColumns},
                   elementTypeOf(op.getMatrix()));
}

ResultShapes PairDotsOp::inferShapes(ShapeRules &rules, Adaptor op) {
  int64_t count = op.getCount();
  if (rankOf(op.getInput()) != 2 || count < 1)
    return rules.fail("expects a matrix, and a count of 1 or more");
  return oneResult(
      {rules.shapeOf(op.getInput())[0], count * (count + (op.getDiagonal() ? 1 : -1)) / 2},
      accumulationType(elementTypeOf(op.getInput())));
}

} // namespace sluice
