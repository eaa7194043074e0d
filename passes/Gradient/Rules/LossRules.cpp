#include "Compose/TreePaths.h"
#include "Gradient/Backward.h"

using namespace mlir;

namespace sluice {
namespace {

void differentiateHSigmoidLoss(Backward &backward, HSigmoidLossOp op) {
  Emitter &b = backward.b;
  GraphBuilder &graph = backward.graph;
  TreePaths paths(graph, op);
  Value ofLogits = graph.map(
      {paths.margins, paths.signs, paths.nodes, Read::spread(backward.gradOf(op.getLoss()), 1)},
      [](const Elements &at) {
        return select(at.integer(2) < 0, 0, at[3] * at[1] / (1 + exp(-at[0])));
      });
  Indices shape = graph.shapeOf(op.getInput());

  if (backward.wants(op.getInput())) {
    Value weights = GatherRowsOp::create(b, op.getWeight(), paths.nodes);
    backward.add(op.getInput(),
                 graph.sumOfTerms(shape, {{weights, Axes{0, 2, 1}}, {ofLogits, Axes{0, 2}}},
                                  elementTypeOf(ofLogits),
                                  [](const Elements &at) { return at[0] * at[1]; }));
  }
  // As in Paddle, a sparse gradient has a row for every node in `path_table`, even past the end
  // of a path. The bias takes the same ids, so that one sort serves both.
  Value ids =
      graph.join(op.getSparse() && op.getPathTable()
                     ? graph.map({op.getPathTable()},
                                 [&](const Elements &at) { return toI64(b, at.integer(0)); })
                     : paths.nodes,
                 0, 2);
  if (backward.wants(op.getWeight())) {
    shape.insert(shape.begin() + 1, graph.shapeOf(paths.nodes)[1]);
    Value updates = graph.map(
        shape, {{op.getInput(), Axes{0, 2}}, {ofLogits, Axes{0, 1}}, {paths.nodes, Axes{0, 1}}},
        [](const Elements &at) { return select(at.integer(2) < 0, 0, at[0] * at[1]); });
    backward.addRows(op.getWeight(), {ids, graph.join(updates, 0, 2), op.getSparse()});
  }
  if (Value bias = op.getBias(); backward.wants(bias)) {
    Value updates = graph.join(graph.join(ofLogits, 2, 2), 0, 2);
    backward.addRows(bias, {.ids = ids, .rows = updates, .asTallAs = op.getWeight()});
  }
}

} // namespace

void registerLossRules(DialectRegistry &registry) {
  attachRules<SluiceDialect, differentiateHSigmoidLoss>(registry);
}

} // namespace sluice
