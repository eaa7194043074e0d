#include "Compose/Sequences.h"
#include "Compose/Decompositions.h"
#include "Gradient/Backward.h"
#include "Support/Signature.h"

using namespace mlir;

namespace sluice {
namespace {

/// How a message names the jagged side of `dense_to_jagged`.
constexpr StringLiteral jaggedResult = "the jagged result";

Value toPadded(GraphBuilder &graph, Value values, Value offsets, Index length, StringRef subject,
               Value fill = nullptr) {
  Emitter &b = graph.b;
  Value total = graph.shapeOf(values)[0].toValue(b);
  Value slots = PaddedSlotsOp::create(b, offsets, total, length.toValue(b), subject);
  return TakeRowsOp::create(b, values, slots, 1, fill, nullptr);
}

Value toJagged(GraphBuilder &graph, Value dense, Value offsets, Index total, StringRef subject) {
  Emitter &b = graph.b;
  Value length = graph.shapeOf(dense)[1].toValue(b);
  Value slots = JaggedSlotsOp::create(b, offsets, total.toValue(b), length, subject);
  return TakeRowsOp::create(b, dense, slots, 2, nullptr, nullptr);
}

Values decomposeToPadded(GraphBuilder &graph, JaggedToPaddedOp op) {
  return {toPadded(graph, op.getValues(), op.getOffsets(), {graph.b, op.getLength()},
                   graph.nameOf({op.getValues(), "values"}), op.getFill())};
}

Values decomposeToJagged(GraphBuilder &graph, DenseToJaggedOp op) {
  return {toJagged(graph, op.getDense(), op.getOffsets(), {graph.b, op.getTotal()}, jaggedResult)};
}

/// A vector is pooled as one column.
Values decomposePooledVector(GraphBuilder &graph, PoolSegmentsOp op) {
  if (rankOf(op) > 1)
    return {};
  Emitter &b = graph.b;
  Value column = graph.join(op.getValues(), 1, 1);
  if (std::optional<StringRef> name = sourceNameOf(op.getValues()))
    column.getDefiningOp()->setLoc(NameLoc::get(b.getStringAttr(*name), b.getLoc()));
  return {graph.dropAxes(PoolSegmentsOp::create(b, op.getMode(), column, op.getOffsets()), 1)};
}

void differentiateToPadded(Backward &backward, JaggedToPaddedOp op) {
  GraphBuilder &graph = backward.graph;
  Value values = op.getValues(), grad = backward.gradOf(op);
  std::string subject = graph.nameOf({values, "values"});
  backward.add(values, toJagged(graph, grad, op.getOffsets(), graph.shapeOf(values)[0], subject));
  if (!backward.wants(op.getFill()))
    return;
  Value slots = PaddedSlotsOp::create(graph.b, op.getOffsets(),
                                      graph.shapeOf(values)[0].toValue(graph.b), op.getLength(),
                                      subject);
  backward.add(op.getFill(),
               graph.total(graph.map({grad, Read(slots, Axes{0, 1})}, [](const Elements &at) {
                 return select(at.integer(1) < 0, at[0], 0);
               })));
}

void differentiateToJagged(Backward &backward, DenseToJaggedOp op) {
  GraphBuilder &graph = backward.graph;
  backward.add(op.getDense(), toPadded(graph, backward.gradOf(op), op.getOffsets(),
                                       graph.shapeOf(op.getDense())[1], jaggedResult));
}

void differentiateSegments(Backward &backward, PoolSegmentsOp op) {
  GraphBuilder &graph = backward.graph;
  Emitter &b = graph.b;
  Value x = op.getValues(), offsets = op.getOffsets(), grad = backward.gradOf(op);
  Indices shape = graph.shapeOf(x);
  // With as many places for each sequence as there are rows, a place tells its sequence.
  Value total = shape[0].toValue(b);
  Value places = JaggedSlotsOp::create(b, offsets, total, total, graph.nameOf({x, "values"}));
  Value sequences =
      graph.map({places}, [&](const Elements &at) { return toI64(b, at.integer(0) / shape[0]); });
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
  backward.add(x, graph.map({wins, ofEachRow(shares)},
                            [](const Elements &at) { return at[0] * at[1]; }));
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
  auto grads = AttentionGradOp::create(
      backward.b, op.getQuery(), op.getKey(), op.getValue(), mask, op.getOffsets(),
      op.getScaleAttr(), op.getCausal(), op.getGroupedHeads(), op.getMaskedScoreAttr(),
      op.getZeroRows(), backward.gradOf(op), backward.wants(mask));
  backward.add(op.getQuery(), grads.getQueryGrad());
  backward.add(op.getKey(), grads.getKeyGrad());
  backward.add(op.getValue(), grads.getValueGrad());
  if (backward.wants(mask))
    backward.add(mask, sumOverBroadcast(backward.graph, grads.getScoreGrads(), mask));
}

} // namespace

void populateSequences(RewritePatternSet &patterns) {
  addDecompositions<decomposeToPadded, decomposeToJagged, decomposePooledVector>(patterns);
}

void registerSequenceRules(DialectRegistry &registry) {
  attachRules<SluiceDialect, differentiateAttention, differentiateSegments, differentiateToJagged,
              differentiateToPadded>(registry);
}

} // namespace sluice
