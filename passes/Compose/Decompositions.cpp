#include "Compose/Decompositions.h"
#include "Compose/Collections.h"
#include "Compose/Ids.h"
#include "Compose/LookupSums.h"
#include "Compose/LpNorms.h"
#include "Compose/Reductions.h"
#include "Compose/Sequences.h"
#include "Compose/TreePaths.h"

#include "mlir/Dialect/Arith/Utils/Utils.h"

using namespace mlir;

namespace sluice {
namespace {

/// Turns a norm over several axes into one over the last. The reshapes fuse with it.
template <typename Op>
Values joinNormalizedAxes(GraphBuilder &graph, Op op) {
  Value input = op.getInput();
  int64_t rank = rankOf(input), axis = fromEndIfNegative(op.getAxis(), rank);
  if (axis == rank - 1)
    return {};
  Values operands = op->getOperands();
  for (auto [number, operand] : llvm::enumerate(operands))
    operand = graph.join(operand, number == 0 ? axis : 0, rankOf(operand));
  typename Op::Properties properties = op.getProperties();
  properties.axis = nullptr;
  SmallVector<Type> types(op->getResultTypes());
  types[0] = operands[0].getType();
  Values results = Op::create(graph.b, types, operands, properties)->getResults();
  results[0] = graph.split(results[0], axis, ArrayRef(graph.shapeOf(input)).drop_front(axis));
  return results;
}

Values decomposeVectorNorm(GraphBuilder &graph, VectorNormOp op) {
  Axes axes = op.getReducedAxes();
  Value norm = graph.convert(buildNorm(graph, op.getInput(), op.getP(), axes), elementTypeOf(op));
  return {op.getKeepdim() ? norm : graph.dropAxes(norm, axes)};
}

Values decomposeNormalize(GraphBuilder &graph, NormalizeOp op) {
  int64_t axis = fromEndIfNegative(op.getAxis(), rankOf(op));
  return {buildNormalize(graph, op.getInput(), op.getP(), axis, op.getEps())};
}

Value scaleAndAdd(Emitter &b, Value element, Value alpha, Value sum) {
  Type type = element.getType();
  if (isa<FloatType>(type)) {
    Real wide = Real::widened(b, element);
    Real factor = alpha ? Real(b, alpha).to(wide.type()) : Real(1);
    return sum ? fma(wide, factor, Real(b, sum)) : wide * factor;
  }
  if (alpha)
    element = arith::MulIOp::create(
        b, element, convertScalarToDtype(b, b.getLoc(), alpha, type, /*isUnsignedCast=*/false));
  return sum ? arith::AddIOp::create(b, element, sum) : element;
}

Values decomposeScaledEmbedding(GraphBuilder &graph, ScaledEmbeddingOp op) {
  Emitter &b = graph.b;
  auto lookUp = [&](Value table, Operand ids) -> Value {
    return EmbeddingOp::create(b, ValueRange{table, widenIds(graph, ids, op.getUnsignedIds())});
  };
  SmallVector<Read> terms{lookUp(op.getTable1(), {op.getI1(), "i1"})};
  if (op.getTable2())
    terms.emplace_back(lookUp(op.getTable2(), {op.getI2(), "i2"}));
  return {graph.map(terms, [&](const Elements &at) {
    Value sum = scaleAndAdd(b, at.value(0), op.getAlpha1(), nullptr);
    if (op.getTable2())
      sum = scaleAndAdd(b, at.value(1), op.getAlpha2(), sum);
    return isa<FloatType>(sum.getType()) ? convertFloat(b, sum, elementTypeOf(op)) : sum;
  })};
}

Values decomposeHSigmoidLoss(GraphBuilder &graph, HSigmoidLossOp op) {
  TreePaths paths(graph, op);
  Value terms = graph.map({paths.margins, paths.nodes}, [&](const Elements &at) {
    return select(op.getExactPath() ? at.integer(1) < 0 : false, 0, softplus(at[0]));
  });
  Value loss = graph.reduce(Reduction::Sum, terms, 1);
  return {loss, graph.map({paths.margins, paths.signs},
                          [](const Elements &at) { return softplus(at[0] * at[1]); })};
}

} // namespace

void populateDecompositions(RewritePatternSet &patterns) {
  patterns.add(rewriteBy<poolLookups, ReduceOp>, /*benefit=*/2);
  populateReductions(patterns);
  populateSequences(patterns);
  addDecompositions<joinNormalizedAxes<LayerNormOp>, joinNormalizedAxes<RmsNormOp>,
                    decomposeVectorNorm, decomposeNormalize, decomposeScaledEmbedding,
                    decomposeHSigmoidLoss, gatherBags, decomposeTableGradients, decomposeUpdate>(
      patterns);
  patterns.add(ZeroPad1dOp::canonicalize).add(ZeroPad2dOp::canonicalize);
  patterns.add(ZeroPad3dOp::canonicalize);
}

} // namespace sluice
