#include "Ops.h"

using namespace mlir;

namespace sluice {

FailureOr<Index> countSequences(ShapeRules &rules, Value offsets) {
  if (rankOf(offsets) != 1)
    return rules.fail("expects 'offsets' to have rank 1, but got rank " + Twine(rankOf(offsets)));
  Index count = rules.shapeOf(offsets)[0];
  rules.require(count > 0,
                rules.nameOf({offsets, "offsets"}) + " is empty, but must hold the last offset");
  return count - 1;
}

/// The shape of `values`, with the number of sequences in place of its rows.
static FailureOr<Indices> shapeBySequence(ShapeRules &rules, Value values, Value offsets) {
  if (rankOf(values) == 0)
    return rules.fail("expects 'values' to have rank 1 or more, but got rank 0");
  FailureOr<Index> sequences = countSequences(rules, offsets);
  if (failed(sequences))
    return failure();
  Indices extents = rules.shapeOf(values);
  extents[0] = *sequences;
  return extents;
}

static Index checkedCount(ShapeRules &rules, Value operand, StringRef what) {
  Index count = rules.indexOf(operand);
  rules.require(count >= 0, "the " + what + " is {}, but must be 0 or more", count);
  return count;
}

ResultShapes JaggedToPaddedOp::inferShapes(ShapeRules &rules, Adaptor op) {
  // jagged_to_padded_dense_c1, jagged_to_padded_dense_c2
  FailureOr<Indices> extents = shapeBySequence(rules, op.getValues(), op.getOffsets());
  if (failed(extents))
    return failure();
  Type type = elementTypeOf(op.getValues());
  Type signless =
      type.isInteger() ? IntegerType::get(type.getContext(), type.getIntOrFloatBitWidth()) : type;
  if (op.getFill() && op.getFill().getType() != signless) // jagged_to_padded_dense_c3
    return rules.fail(llvm::formatv("expects 'fill' to have type {0}, but got {1}", signless,
                                    op.getFill().getType()));
  extents->insert(extents->begin() + 1, checkedCount(rules, op.getLength(), "length"));
  return oneResult(*extents, type);
}

ResultShapes DenseToJaggedOp::inferShapes(ShapeRules &rules, Adaptor op) {
  Indices extents = rules.shapeOf(op.getDense());
  if (extents.size() < 2) // dense_to_jagged_c1
    return rules.fail("expects 'dense' to have rank 2 or more, but got rank " +
                      Twine(extents.size()));
  FailureOr<Index> sequences = countSequences(rules, op.getOffsets()); // dense_to_jagged_c2
  if (failed(sequences))
    return failure();
  rules.require(equal(*sequences, extents[0]),
                rules.nameOf({op.getOffsets(), "offsets"}) + " describes {} sequences, but " +
                    rules.nameOf({op.getDense(), "dense"}) + " has {}",
                {*sequences, extents[0]});
  extents[1] = checkedCount(rules, op.getTotal(), "total");
  return oneResult(ArrayRef(extents).drop_front(), elementTypeOf(op.getDense()));
}

ResultShapes PoolSegmentsOp::inferShapes(ShapeRules &rules, Adaptor op) {
  // pool_segments_c1, pool_segments_c2
  FailureOr<Indices> extents = shapeBySequence(rules, op.getValues(), op.getOffsets());
  return failed(extents) ? ResultShapes(failure())
                         : oneResult(*extents, elementTypeOf(op.getValues()));
}

ResultShapes TakeRowsOp::inferShapes(ShapeRules &rules, Adaptor op) {
  Indices extents = rules.shapeOf(op.getIds()), input = rules.shapeOf(op.getInput());
  if (extents.empty() || input.size() < 2)
    return rules.fail("expects ids with an axis, and an input with two");
  if (op.getRoom())
    extents[0] = rules.indexOf(op.getRoom());
  llvm::append_range(extents, ArrayRef(input).drop_front(2));
  return oneResult(extents, elementTypeOf(op.getInput()));
}

ResultShapes FindTokensOp::inferShapes(ShapeRules &rules, Adaptor op) {
  Indices mask = rules.shapeOf(op.getMask());
  if (mask.size() != 2)
    return rules.fail("expects a matrix");
  Type type = IntegerType::get(op.getMask().getContext(), 64);
  return SmallVector<ResultShape, 1>{
      {{mask[0] + 1}, type}, {mask, type}, {{saturatingProduct(mask), 1}, type}, {mask, type}};
}

} // namespace sluice
