#include "Ops.h"

#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace sluice {

static void broadcastWith(ShapeRules &rules, Indices &batch, Operand tolerance) {
  Indices shape = rules.shapeOf(tolerance.value);
  if (shape.size() > batch.size())
    batch.insert(batch.begin(), shape.size() - batch.size(), 1);
  for (auto [axis, own, extent] :
       llvm::enumerate(shape, MutableArrayRef(batch).take_back(shape.size()))) {
    rules.require(equal(own, extent) | equal(own, 1) | equal(extent, 1), // matrix_rank_c4
                  "dimension " + Twine(axis) + " of " + rules.nameOf(tolerance) +
                      " is {}, which does not broadcast with the batch's {}",
                  {own, extent});
    if (!own.is(1))
      extent = own.constant() ? own : select(equal(extent, 1), own, extent);
  }
}

ResultShapes MatrixRankOp::inferShapes(ShapeRules &rules, Adaptor op) {
  Operand input{op.getInput(), "input"};
  int64_t rank = rankOf(input.value);
  if (rank < 2) // matrix_rank_c1
    return rules.fail("expects 'input' to have rank 2 or more, but got rank " + Twine(rank));
  Indices batch = rules.shapeOf(input.value);
  Index columns = batch.pop_back_val(), rows = batch.pop_back_val();
  if (op.getHermitian()) // matrix_rank_c2
    rules.require(equal(rows, columns),
                  rules.nameOf(input) + " has {} rows and {} columns, but hermitian needs a square",
                  {rows, columns});
  if (op.getTol() && (op.getAtol() || op.getRtol())) // matrix_rank_c3
    return rules.fail("expects 'tol' or else 'atol' and 'rtol', but not both");
  for (Operand tolerance :
       {Operand{op.getAtol(), "atol"}, {op.getRtol(), "rtol"}, {op.getTol(), "tol"}})
    if (tolerance.value && isa<TensorType>(tolerance.value.getType()))
      broadcastWith(rules, batch, tolerance);
  return oneResult(batch, IntegerType::get(input.value.getContext(), 64));
}

OpFoldResult IsSameShapeOp::fold(FoldAdaptor) {
  RankedTensorType lhs = getLhs().getType(), rhs = getRhs().getType();
  if (failed(verifyCompatibleShape(lhs.getShape(), rhs.getShape())))
    return BoolAttr::get(getContext(), false);
  if (getLhs() == getRhs() || (lhs.hasStaticShape() && rhs.hasStaticShape()))
    return BoolAttr::get(getContext(), true);
  return {};
}

} // namespace sluice
