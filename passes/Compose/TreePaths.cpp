#include "Compose/TreePaths.h"
#include "Support/IdChecks.h"

using namespace mlir;

namespace sluice {
namespace {

constexpr double maxLogit = 40;

Real signOf(Emitter &b, Type type, Index bit) { return fma(Real::fromIndex(b, type, bit), -2, 1); }

/// Gives the nodes and the signs.
std::pair<Value, Value> walkDefaultTree(GraphBuilder &graph, HSigmoidLossOp op, Type type) {
  Emitter &b = graph.b;
  int64_t classes = op.getNumClasses().value_or(0), rank = rankOf(op.getLabel());
  Indices shape{graph.shapeOf(op.getInput())[0], HSigmoidLossOp::depthOf(classes)};
  Read label(op.getLabel(), ArrayRef<int64_t>{0, -1}.take_front(rank));
  auto ancestorOf = [&](const Elements &at) {
    return shiftRight(b, at.integer(0) + classes, at.position(1));
  };
  Value nodes = graph.map(shape, label, [&](const Elements &at) {
    emitRequire(b, inRange(at.integer(0), classes),
                elementName(graph.nameOf({op.getLabel(), "label"}), 1) +
                    " is {}, but there are {} classes",
                {at.position(0), at.integer(0), classes});
    return toI64(b, shiftRight(b, ancestorOf(at), 1) - 1);
  });
  return {nodes, graph.map(shape, label, [&](const Elements &at) {
            return signOf(b, type, lowBits(b, ancestorOf(at), 2));
          })};
}

std::pair<Value, Value> walkCustomTree(GraphBuilder &graph, HSigmoidLossOp op, Type type) {
  Emitter &b = graph.b;
  Value table = op.getPathTable();
  Index height = graph.shapeOf(op.getWeight())[0];
  // A path ends at its first negative entry. That is found as the maximum of the negated positions
  // of all negative entries.
  auto countdown = [&](const Elements &at) {
    return -Real::fromIndex(b, b.getF64Type(), at.position(1));
  };
  Value marks = graph.map({table}, [&](const Elements &at) {
    return select(at.integer(0) < 0, countdown(at), -infinity);
  });
  Value end = graph.reduce(Reduction::Max, marks, 1);
  Value nodes = graph.map({table, Read::spread(end, 1)}, [&](const Elements &at) {
    Condition isOnPath = countdown(at) > at[1];
    emitWhen(b, isOnPath, [&] {
      requireIdInTable(b, at.integer(0), {at.position(0), at.position(1)},
                       graph.nameOf({table, "path_table"}), height,
                       graph.nameOf({op.getWeight(), "weight"}));
    });
    return toI64(b, select(isOnPath, at.integer(0), -1));
  });
  return {nodes, graph.map({op.getPathCode()}, [&](const Elements &at) {
            return signOf(b, type, select(equal(at.integer(0), 0), 0, 1));
          })};
}

} // namespace

TreePaths::TreePaths(GraphBuilder &graph, HSigmoidLossOp op) {
  Emitter &b = graph.b;
  Type type = accumulationType(elementTypeOf(op.getInput()));
  std::tie(nodes, signs) =
      op.getPathTable() ? walkCustomTree(graph, op, type) : walkDefaultTree(graph, op, type);
  Value weights = GatherRowsOp::create(b, op.getWeight(), nodes);
  Value inputs = graph.map(graph.shapeOf(weights), Read(op.getInput(), Axes{0, 2}),
                           [](const Elements &at) { return at.value(0); });
  Value logits = graph.reduce(Reduction::Dot, {weights, inputs}, 2);
  if (Value bias = op.getBias()) {
    Value biases = GatherRowsOp::create(b, graph.join(bias, 1, rankOf(bias)), nodes);
    logits = KeepRowsOp::create(
        b, graph.map({logits, biases}, [](const Elements &at) { return at[0] + at[1]; }));
  }
  logits = KeepRowsOp::create(b, graph.dropAxes(logits, 2));
  margins = graph.map({logits, nodes, signs}, [&](const Elements &at) {
    Real logit = at[0], clamped = select(abs(logit) > maxLogit, copysign(maxLogit, logit), logit);
    return select(at.integer(1) < 0, 0, clamped * at[2]);
  });
}

Real softplus(Real z) {
  // log(1 + t) is 2 atanh(t / (2 + t)). For t in [0, 1], each term of that series gains 3 bits.
  Real t = exp(-abs(z)), ratio = t / (2 + t), square = ratio * ratio;
  int terms = z.type().isF64() ? 17 : 8;
  Real series = 2.0 / (2 * terms - 1);
  for (int term = terms - 1; term >= 1; --term)
    series = fma(series, square, 2.0 / (2 * term - 1));
  return fma(series, ratio, select(z > 0, z, 0));
}

} // namespace sluice
