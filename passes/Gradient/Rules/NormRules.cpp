// Ops that rescale a row or a group by its own statistics.
#include "Compose/LpNorms.h"
#include "Gradient/Backward.h"

using namespace mlir;

namespace sluice {
namespace {

template <typename Op>
void differentiateRowNorm(Backward &backward, Op op) {
  GraphBuilder &graph = backward.graph;
  constexpr bool isCentred = std::is_same_v<Op, LayerNormOp>;
  Value input = op.getInput(), scale = op.getScale(), bias;
  if constexpr (isCentred)
    bias = op.getBias();
  int64_t rank = rankOf(input), axis = fromEndIfNegative(op.getAxis(), rank);
  auto grads =
      NormGradOp::create(backward.b, graph.join(input, axis, rank),
                         graph.join(backward.gradOf(op.getResult()), axis, rank),
                         scale ? graph.join(scale, 0, rankOf(scale)) : nullptr, op.getEps(),
                         isCentred, backward.wants(scale), backward.wants(bias));
  backward.add(
      input, graph.split(grads.getResult(), axis, ArrayRef(graph.shapeOf(input)).drop_front(axis)));
  auto total = grads.getTotals().begin();
  for (Value parameter : {scale, bias})
    if (backward.wants(parameter))
      backward.add(parameter, graph.split(*total++, 0, graph.shapeOf(parameter)));
}

template <typename Op>
void differentiateGroupNorm(Backward &backward, Op op) {
  Emitter &b = backward.b;
  std::optional<int64_t> groups = op.getGroups();
  auto grads = GroupNormGradOp::create(
      b, op.getInput(), backward.gradOf(op.getResult()), op.getScale(),
      groups ? b.getI64IntegerAttr(*groups) : nullptr, op.getEps(), op.getChannelsLast());
  backward.add(op.getInput(), grads.getResult());
  for (auto [parameter, ofSamples] : {std::pair<Value, Value>{op.getScale(), grads.getScaleGrads()},
                                      {op.getBias(), grads.getBiasGrads()}})
    if (backward.wants(parameter))
      backward.add(parameter,
                   backward.graph.dropAxes(backward.graph.reduce(Reduction::Sum, ofSamples, 0), 0));
}

void differentiateVectorNorm(Backward &backward, VectorNormOp op) {
  GraphBuilder &graph = backward.graph;
  Axes axes = op.getReducedAxes();
  Value grad = backward.gradOf(op);
  for (int64_t axis : op.getKeepdim() ? Axes() : axes)
    grad = graph.join(grad, axis, axis);
  backward.add(op.getInput(), buildNormGradient(graph, op.getInput(), op.getP(), axes, grad));
}

void differentiateNormalize(Backward &backward, NormalizeOp op) {
  Value x = op.getInput();
  backward.add(x, buildNormalizeGradient(backward.graph, x, op.getP(),
                                         fromEndIfNegative(op.getAxis(), rankOf(x)), op.getEps(),
                                         backward.gradOf(op)));
}

void differentiateCausalSoftmax(Backward &backward, CausalSoftmaxOp op) {
  backward.add(op.getInput(), CausalSoftmaxGradOp::create(backward.b, op.getInput(),
                                                          backward.gradOf(op), op.getDiagonal()));
}

} // namespace

void registerNormRules(DialectRegistry &registry) {
  attachRules<SluiceDialect, differentiateRowNorm<LayerNormOp>, differentiateRowNorm<RmsNormOp>,
              differentiateGroupNorm<GroupNormOp>, differentiateGroupNorm<InstanceNormOp>,
              differentiateVectorNorm, differentiateNormalize, differentiateCausalSoftmax>(
      registry);
}

} // namespace sluice
