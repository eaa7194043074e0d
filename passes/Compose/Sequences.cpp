#include "Compose/Sequences.h"
#include "Compose/Decompositions.h"
#include "Gradient/Backward.h"
#include "Support/Signature.h"

using namespace mlir;

namespace sluice {
namespace {

/// Keeps the name that messages give an operand.
Value namedLike(Value tensor, Value original) {
  if (std::optional<StringRef> name = sourceNameOf(original))
    tensor.setLoc(NameLoc::get(StringAttr::get(tensor.getContext(), *name), tensor.getLoc()));
  return tensor;
}

/// These two take a vector as one column.
Values decomposeJaggedVector(GraphBuilder &graph, DenseToJaggedOp op) {
  if (rankOf(op) > 1)
    return {};
  Value column = graph.join(op.getDense(), 2, 2);
  return {
      graph.dropAxes(DenseToJaggedOp::create(graph.b, column, op.getOffsets(), op.getTotal()), 1)};
}

Values decomposePooledVector(GraphBuilder &graph, PoolSegmentsOp op) {
  if (rankOf(op) > 1)
    return {};
  Value column = namedLike(graph.join(op.getValues(), 1, 1), op.getValues());
  return {
      graph.dropAxes(PoolSegmentsOp::create(graph.b, op.getMode(), column, op.getOffsets()), 1)};
}

void differentiateToPadded(Backward &backward, JaggedToPaddedOp op) {
  GraphBuilder &graph = backward.graph;
  Value values = op.getValues(), grad = backward.gradOf(op);
  Value total = graph.shapeOf(values)[0].toValue(graph.b);
  backward.add(values, DenseToJaggedOp::create(graph.b, grad, op.getOffsets(), total));
  if (!backward.wants(op.getFill()))
    return;
  Value padding = graph.map({grad, graph.lengthsOf(op.getOffsets())}, [](const Elements &at) {
    return select(at.position(1) >= at.integer(1), at[0], 0);
  });
  backward.add(op.getFill(), graph.total(padding));
}

void differentiateToJagged(Backward &backward, DenseToJaggedOp op) {
  GraphBuilder &graph = backward.graph;
  Value length = graph.shapeOf(op.getDense())[1].toValue(graph.b);
  backward.add(op.getDense(), JaggedToPaddedOp::create(graph.b, backward.gradOf(op),
                                                       op.getOffsets(), length, nullptr));
}

void differentiateSegments(Backward &backward, PoolSegmentsOp op) {
  GraphBuilder &graph = backward.graph;
  Emitter &b = graph.b;
  Value x = op.getValues(), offsets = op.getOffsets(), grad = backward.gradOf(op);
  Indices shape = graph.shapeOf(x);
  Value numbers =
      graph.map(shape[0], {}, [&](const Elements &at) { return toI64(b, at.position(0)); });
  Value sequences =
      BagNumbersOp::create(b, namedLike(numbers, x), offsets, /*include_last_offset=*/true);
  auto ofEachRow = [&](Value pooled) {
    Value rows = GatherRowsOp::create(b, graph.join(pooled, 1, rankOf(x)), sequences);
    return graph.split(rows, 1, ArrayRef(shape).drop_front());
  };
  if (op.getMode() == BagMode::Sum)
    return backward.add(x, ofEachRow(grad));
  if (op.getMode() == BagMode::Mean)
    return backward.add(
        x, ofEachRow(graph.map({grad, graph.lengthsOf(offsets)}, [&](const Elements &at) {
          Real each = at[0];
          return each / Real::fromIndex(b, each.type(), at.integer(1));
        })));
  Value wins = graph.map({x, ofEachRow(op)}, [&](const Elements &at) {
    Real element = at[0];
    return select(equal(element, at[1]), Real::constant(b, element.type(), 1), 0);
  });
  Value winners = PoolSegmentsOp::create(b, BagMode::Sum, wins, offsets);
  Value shares = graph.map({grad, winners}, [](const Elements &at) { return at[0] / at[1]; });
  backward.add(
      x, graph.map({wins, ofEachRow(shares)}, [](const Elements &at) { return at[0] * at[1]; }));
}

/// Sums `grads` to the shape of `mask`, whose open extents may turn out to be 1.
Value sumOverBroadcast(GraphBuilder &graph, Value grads, Value mask) {
  Indices wanted = graph.shapeOf(mask), given = graph.shapeOf(grads);
  for (int64_t axis = 0; axis < rankOf(mask) - 1; ++axis) {
    if (wanted[axis].constant() && wanted[axis].sameAs(given[axis]))
      continue;
    Index copies = select(equal(wanted[axis], 1), given[axis], 1);
    Value apart = graph.split(grads, axis, {copies, wanted[axis]});
    grads = graph.dropAxes(graph.reduce(Reduction::Sum, apart, axis), axis);
  }
  return grads;
}

void differentiateAttention(Backward &backward, AttentionOp op) {
  Value mask = op.getMask();
  auto grads = AttentionGradOp::create(backward.b, op.getQuery(), op.getKey(), op.getValue(), mask,
                                       op.getOffsets(), op.getScaleAttr(), op.getCausal(),
                                       op.getGroupedHeads(), op.getMaskedScoreAttr(),
                                       op.getZeroRows(), backward.gradOf(op), backward.wants(mask));
  backward.add(op.getQuery(), grads.getQueryGrad());
  backward.add(op.getKey(), grads.getKeyGrad());
  backward.add(op.getValue(), grads.getValueGrad());
  if (backward.wants(mask))
    backward.add(mask, sumOverBroadcast(backward.graph, grads.getScoreGrads(), mask));
}

} // namespace

void populateSequences(RewritePatternSet &patterns) {
  addDecompositions<decomposeJaggedVector, decomposePooledVector>(patterns);
}

void registerSequenceRules(DialectRegistry &registry) {
  attachRules<SluiceDialect, differentiateAttention, differentiateSegments, differentiateToJagged,
              differentiateToPadded>(registry);
}

} // namespace sluice
