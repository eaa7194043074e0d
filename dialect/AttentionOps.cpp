#include "Ops.h"

using namespace mlir;

namespace sluice {

static void requireBroadcast(ShapeRules &rules, Operand operand, int64_t axis, Index wanted) {
  Index extent = rules.shapeOf(operand.value)[axis];
  rules.require(equal(extent, wanted) | equal(extent, 1),
                "dimension " + Twine(axis) + " of " + rules.nameOf(operand) +
                    " is {}, but the scores have {} there, and only 1 is broadcast",
                {extent, wanted});
}

/// The extents of the scores as a mask sees them. With offsets, the last two are the mask's own.
template <typename Adaptor>
static FailureOr<Indices> findMaskedScores(ShapeRules &rules, Adaptor op) {
  Indices scores = rules.shapeOf(op.getQuery());
  scores.back() = rules.shapeOf(op.getKey()).end()[-2];
  if (op.getOffsets())
    scores.insert(scores.begin(), rules.shapeOf(op.getOffsets())[0] - 1);
  Indices mask = rules.shapeOf(op.getMask());
  if (mask.size() != scores.size())
    return rules.fail(llvm::formatv("expects 'mask' to have rank {0}, but got rank {1}",
                                    scores.size(), mask.size()));
  if (op.getOffsets()) {
    scores.back() = mask.back();
    scores.end()[-2] = select(equal(mask.end()[-2], 1), mask.back(), mask.end()[-2]);
  }
  return scores;
}

ResultShapes AttentionOp::inferShapes(ShapeRules &rules, Adaptor op) {
  Operand query{op.getQuery(), "query"}, key{op.getKey(), "key"}, value{op.getValue(), "value"};
  int64_t rank = rankOf(query.value), tokens = rank - 2;
  Type type = elementTypeOf(query.value);
  if (rank < 2) // attention_c1
    return rules.fail("expects 'query' to have rank 2 or more, but got rank " + Twine(rank));
  for (Operand other : {key, value})
    if (rankOf(other.value) != rank || elementTypeOf(other.value) != type)
      return rules.fail(
          llvm::formatv("expects '{0}' to have the rank and element type of 'query', but got {1}",
                        other.role, other.value.getType()));
  rules.requireSameExtent(query, rank - 1, key, rank - 1); // attention_c2
  Indices result = rules.shapeOf(query.value);
  for (int64_t axis = 0; axis <= tokens; ++axis) {
    Index shared = rules.requireSameExtent(key, axis, value, axis);
    if (axis == tokens - 1 && op.getGroupedHeads()) // attention_c3
      rules.require(equal(result[axis] / shared * shared, result[axis]),
                    rules.nameOf(key) + " has {} heads, which must divide the {} of " +
                        rules.nameOf(query),
                    {shared, result[axis]});
    else if (axis < tokens)
      requireBroadcast(rules, key, axis, result[axis]);
  }
  if (op.getOffsets()) { // attention_c4
    if (failed(countSequences(rules, op.getOffsets())))
      return failure();
    rules.requireSameExtent(query, tokens, key, tokens);
  }
  if (op.getMask()) { // attention_c5
    FailureOr<Indices> scores = findMaskedScores(rules, op);
    if (failed(scores))
      return failure();
    for (auto [axis, extent] :
         llvm::enumerate(ArrayRef(*scores).drop_back(op.getOffsets() ? 2 : 0)))
      requireBroadcast(rules, {op.getMask(), "mask"}, static_cast<int64_t>(axis), extent);
  }
  result.back() = rules.shapeOf(value.value).back();
  return oneResult(result, type);
}

ResultShapes AttentionGradOp::inferShapes(ShapeRules &rules, Adaptor op) {
  Type type = accumulationType(elementTypeOf(op.getQuery()));
  SmallVector<ResultShape, 1> results;
  for (Value operand : {op.getQuery(), op.getKey(), op.getValue()})
    results.push_back({rules.shapeOf(operand), type});
  if (!op.getOfMask())
    return results;
  FailureOr<Indices> scores = findMaskedScores(rules, op);
  if (failed(scores))
    return failure();
  scores->back() = rules.shapeOf(op.getMask()).back();
  results.push_back({*scores, type});
  return results;
}

} // namespace sluice
