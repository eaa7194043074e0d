#include "Ops.h"

#include "mlir/IR/Matchers.h"

using namespace mlir;

namespace sluice {

/// The rules that both ops share. Gives the table's width.
template <typename Adaptor>
static FailureOr<Index> applyTableRules(ShapeRules &rules, Adaptor op) {
  Indices table = rules.shapeOf(op.getTable());
  if (table.size() != 2) // embedding_c1
    return rules.fail("expects 'table' to have rank 2, but got rank " + Twine(table.size()));
  if (std::optional<int64_t> padding = op.getPaddingIdx()) // embedding_c2
    rules.require(inRange(fromEndIfNegative(*padding, table[0]), table[0]),
                  "padding_idx is {}, but " + rules.nameOf({op.getTable(), "table"}) +
                      " has {} rows",
                  {*padding, table[0]});
  if (std::optional<double> maxNorm = op.getMaxNorm()) { // embedding_c3
    if (!isa<FloatType>(elementTypeOf(op.getTable())))
      return rules.fail("expects a float 'table' with max_norm");
    if (!(*maxNorm >= 0))
      return rules.fail(llvm::formatv("expects max_norm to be 0 or more, but got {0:e}", *maxNorm));
  }
  if (!(op.getNormType() > 0))
    return rules.fail(
        llvm::formatv("expects norm_type to be above 0, but got {0}", op.getNormType()));
  if (op.getSparse() && op.getScaleGradByFreq()) // embedding_c5
    return rules.fail("expects sparse or scale_grad_by_freq, but not both");
  return table[1];
}

ResultShapes EmbeddingOp::inferShapes(ShapeRules &rules, Adaptor op) {
  FailureOr<Index> width = applyTableRules(rules, op);
  if (failed(width))
    return failure();
  if (op.getZeroPaddingOutput() && !op.getPaddingIdx()) // embedding_c4
    return rules.fail("expects padding_idx with zero_padding_output");
  Indices extents = rules.shapeOf(op.getIds());
  extents.push_back(*width);
  return oneResult(extents, elementTypeOf(op.getTable()));
}

static FailureOr<Index> countBags(ShapeRules &rules, EmbeddingBagOp::Adaptor op) {
  Indices ids = rules.shapeOf(op.getIds());
  Value offsets = op.getOffsets();
  // embedding_bag_c4
  if (ids.size() != (offsets ? 1 : 2))
    return rules.fail("expects 1-D 'ids' with offsets or 2-D 'ids' without, but got rank " +
                      Twine(ids.size()) + (offsets ? " with offsets" : " without offsets"));
  if (!offsets)
    return ids[0];
  if (op.getIncludeLastOffset() || rankOf(offsets) != 1) // embedding_bag_c5
    return countSequences(rules, offsets);
  return rules.shapeOf(offsets)[0];
}

ResultShapes EmbeddingBagOp::inferShapes(ShapeRules &rules, Adaptor op) {
  FailureOr<Index> width = applyTableRules(rules, op);
  FailureOr<Index> bags = countBags(rules, op);
  if (failed(width) || failed(bags))
    return failure();
  if (op.getMode() == BagMode::Max &&
      (op.getSparse() || op.getScaleGradByFreq())) // embedding_bag_c7
    return rules.fail("expects mode sum or mean with sparse or scale_grad_by_freq, but got max");
  Type elementType = elementTypeOf(op.getTable());
  if (Value weights = op.getWeights()) { // embedding_bag_c6
    if (op.getMode() != BagMode::Sum)
      return rules.fail("expects mode sum with 'weights', but got " + stringifyEnum(op.getMode()));
    if (elementTypeOf(weights) != elementType || rankOf(weights) != rankOf(op.getIds()))
      return rules.fail(llvm::formatv("expects 'weights' to have the rank of 'ids' and type {0}, "
                                      "but got {1}",
                                      elementType, weights.getType()));
    for (int64_t axis = 0; axis < rankOf(weights); ++axis)
      rules.requireSameExtent({op.getIds(), "ids"}, axis, {weights, "weights"}, axis);
  }
  return oneResult({*bags, *width}, elementType);
}

ResultShapes ScaledEmbeddingOp::inferShapes(ShapeRules &rules, Adaptor op) {
  Operand table1{op.getTable1(), "table1"}, table2{op.getTable2(), "table2"};
  Operand i1{op.getI1(), "i1"}, i2{op.getI2(), "i2"};
  if (!table2.value != !i2.value || (op.getAlpha2() && !i2.value)) // scaled_embedding_c4
    return rules.fail("expects 'table2' and 'i2' together, and both with 'alpha2'");
  for (Operand table : {table1, table2}) // scaled_embedding_c1
    if (table.value && rankOf(table.value) != 2)
      return rules.fail(llvm::formatv("expects '{0}' to have rank 2, but got rank {1}", table.role,
                                      rankOf(table.value)));
  Type elementType = elementTypeOf(table1.value);
  for (Value alpha : {op.getAlpha1(), op.getAlpha2()}) // scaled_embedding_c3
    if (alpha && isa<FloatType>(alpha.getType()) != isa<FloatType>(elementType))
      return rules.fail(llvm::formatv("expects {0} alpha for tables of {1}, but got {2}",
                                      isa<FloatType>(elementType) ? "a float" : "an integer",
                                      elementType, alpha.getType()));
  for (Value alpha : {op.getAlpha1(), op.getAlpha2()})
    if (alpha && alpha.getType().isUnsignedInteger() &&
        alpha.getType().getIntOrFloatBitWidth() < elementType.getIntOrFloatBitWidth())
      return rules.fail(llvm::formatv("expects an unsigned alpha to be as wide as {0}, but got {1}",
                                      elementType, alpha.getType()));
  Indices extents = rules.shapeOf(i1.value);
  extents.push_back(rules.shapeOf(table1.value)[1]);
  if (!table2.value)
    return oneResult(extents, elementType);

  for (auto [first, second] : {std::pair{table1, table2}, {i1, i2}}) // scaled_embedding_c2
    if (elementTypeOf(first.value) != elementTypeOf(second.value) ||
        rankOf(first.value) != rankOf(second.value))
      return rules.fail(
          llvm::formatv("expects '{0}' to have the rank and element type of '{1}', but got {2}",
                        second.role, first.role, second.value.getType()));
  for (int64_t axis = 0; axis < rankOf(i1.value); ++axis)
    extents[axis] = rules.requireSameExtent(i1, axis, i2, axis);
  extents.back() = rules.requireSameExtent(table1, 1, table2, 1);
  return oneResult(extents, elementType);
}

void ScaledEmbeddingOp::recordSigns() {
  if (elementTypeOf(getI1()).isUnsignedInteger())
    setUnsignedIds(true);
}

/// Drops an infinite `max_norm`, which no row can exceed.
template <typename Op>
static bool foldInfiniteMaxNorm(Op op) {
  return op.getMaxNorm() == std::numeric_limits<double>::infinity() && op.removeMaxNormAttr();
}

OpFoldResult EmbeddingOp::fold(FoldAdaptor) {
  return foldInfiniteMaxNorm(*this) ? getResult() : OpFoldResult();
}

OpFoldResult EmbeddingBagOp::fold(FoldAdaptor constants) {
  if (constants.getWeights() && matchPattern(constants.getWeights(), m_OneFloat())) {
    getWeightsMutable().clear();
    return getResult();
  }
  return foldInfiniteMaxNorm(*this) ? getResult() : OpFoldResult();
}

} // namespace sluice
