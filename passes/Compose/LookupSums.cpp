#include "Compose/LookupSums.h"
#include "Compose/Collections.h"
#include "Prepare/Formula.h"
#include "Support/Signature.h"

using namespace mlir;

namespace sluice {
namespace {

struct Lookups {
  EmbeddingOp op;
  std::optional<Read> weights = {};
};

EmbeddingOp asPlainLookup(Value tensor) {
  auto op = tensor.getDefiningOp<EmbeddingOp>();
  return op && hasOneReader(op) && !op.getMaxNorm() && !op.getZeroPaddingOutput() ? op : nullptr;
}

Lookups findLookups(Value terms) {
  Read own(terms);
  std::optional<Formula> formula =
      hasOneReader(terms) ? Formula::of({terms, own.index}) : std::nullopt;
  auto product = formula ? formula->open<arith::MulFOp>() : nullptr;
  if (!product)
    return {asPlainLookup(terms)};
  auto isPerId = [&](AffineExpr position) { return !position.isFunctionOfDim(rankOf(terms) - 1); };
  for (unsigned side : {0, 1}) {
    auto rows = formula->operand(product.getOperand(side)).asElement();
    auto weights = formula->operand(product.getOperand(1 - side)).asElement();
    if (rows && weights && rows->index == own.index && asPlainLookup(rows->tensor) &&
        llvm::all_of(weights->index, isPerId))
      return {asPlainLookup(rows->tensor), Read(weights->tensor, weights->index)};
  }
  return {};
}

} // namespace

Values poolLookups(GraphBuilder &graph, ReduceOp op) {
  int64_t axis = rankOf(op.getInput()) - 2;
  bool isMean = op.getKind() == ReduceKind::Mean;
  // A bag of halves would round before the division.
  if ((!isMean && op.getKind() != ReduceKind::Sum) ||
      !isa<Float32Type, Float64Type>(elementTypeOf(op)) ||
      sortedAxes(op.getAxes(), axis + 2) != ArrayRef(axis))
    return {};
  auto [lookup, weights] = findLookups(uncast(op.getInput()));
  if (!lookup)
    return {};
  Emitter &b = graph.b;
  Indices shape = graph.shapeOf(lookup.getIds());
  Values operands{lookup.getTable(), graph.join(lookup.getIds(), 0, axis)};
  if (weights)
    operands.push_back(graph.join(graph.copy(shape, *weights), 0, axis));
  EmbeddingBagOp::Properties settings;
  settings.mode = BagModeAttr::get(b.getContext(), BagMode::Sum);
  settings.operandSegmentSizes = {1, 1, 0, weights ? 1 : 0};
  Value sums = EmbeddingBagOp::create(b, lookup.getLoc(), operands, settings);
  sums = graph.split(sums, 0, ArrayRef(shape).drop_back());
  // A bag's own mean would leave skipped ids out, and give zeros for no ids.
  if (isMean)
    sums = graph.map({sums}, [&](const Elements &at) {
      Real sum = at[0];
      return sum / Real::fromIndex(b, sum.type(), shape.back());
    });
  return {op.getKeepdim() ? graph.join(sums, axis, axis) : sums};
}

} // namespace sluice
