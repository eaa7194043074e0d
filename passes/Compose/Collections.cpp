#include "Compose/Collections.h"
#include "Support/Declined.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"

using namespace mlir;

namespace sluice {

bool hasOneReader(Value tensor) {
  return llvm::count_if(tensor.getUsers(), std::not_fn(llvm::IsaPred<tensor::DimOp>)) == 1;
}

namespace {

Value skipCasts(Value tensor) {
  while (hasOneReader(tensor) && tensor.getDefiningOp<tensor::CastOp>())
    tensor = tensor.getDefiningOp()->getOperand(0);
  return tensor;
}

bool onlyConverts(linalg::GenericOp op) {
  Block &body = *op.getBody();
  return op->getNumOperands() == 2 && op.getNumDpsInputs() == 1 &&
         llvm::all_of(op.getIndexingMapsArray(), std::mem_fn(&AffineMap::isIdentity)) &&
         body.getOperations().size() == 2 && isa<arith::ExtFOp, arith::TruncFOp>(body.front()) &&
         body.front().getOperand(0) == body.getArgument(0) &&
         body.back().getOperand(0) == body.front().getResult(0);
}

/// The `embedding_bag` that computes `part`, perhaps through a float conversion, and has no other
/// reader. Null if there is none.
EmbeddingBagOp findBag(Value part) {
  part = skipCasts(part);
  if (auto map = part.getDefiningOp<linalg::GenericOp>();
      map && hasOneReader(part) && onlyConverts(map))
    part = skipCasts(map.getInputs().front());
  auto bag = part.getDefiningOp<EmbeddingBagOp>();
  // A bag with `max_norm` is left alone, since it needs scratch of its own width.
  return bag && hasOneReader(part) && !bag.getMaxNorm() ? bag : nullptr;
}

Value poolBags(Emitter &b, ValueRange parts) {
  SmallVector<ValueRange> operands;
  SmallVector<Attribute> settings;
  for (EmbeddingBagOp bag : llvm::map_range(parts, findBag)) {
    operands.emplace_back(bag.getOperands());
    settings.push_back(bag->getPropertiesAsAttribute());
  }
  return PoolBagsOp::create(b, operands, b.getArrayAttr(settings), elementTypeOf(parts.front()));
}

} // namespace

Values gatherBags(GraphBuilder &graph, tensor::ConcatOp op) {
  if (rankOf(op) != 2 || op.getDim() != 1)
    return {};
  Values parts;
  for (ValueRange rest = op.getInputs(); !rest.empty();) {
    size_t count = std::max<size_t>(llvm::find_if_not(rest, findBag) - rest.begin(), 1);
    parts.push_back(count == 1 ? rest.front() : poolBags(graph.b, rest.take_front(count)));
    rest = rest.drop_front(count);
  }
  if (parts.size() == op.getInputs().size()) {
    logDeclined(op, "pool-bags", "no two neighbours are bags that nothing else reads");
    return {};
  }
  return {parts.size() == 1 ? parts.front() : tensor::ConcatOp::create(graph.b, 1, parts)};
}

SortIdsOp ListedLookups::sort(GraphBuilder &graph, ValueRange tables) const {
  Indices heights;
  for (Value table : tables)
    heights.push_back(graph.shapeOf(table)[0]);
  return SortIdsOp::create(graph.b, keys, saturatingSum(heights).toValue(graph.b), false);
}

Values decomposeTableGradients(GraphBuilder &graph, TableGradientsOp op) {
  ListedLookups lookups(graph.b, op);
  SortIdsOp sort = lookups.sort(graph, op.getTables());
  return SumTableRunsOp::create(graph.b, op.getTables(), sort.getRows(), sort.getOrder(),
                                sort.getStarts(), lookups.places, lookups.factors, op.getGrad(),
                                op.getFeatureTablesAttr())
      .getResults();
}

Values decomposeUpdate(GraphBuilder &graph, UpdateTablesOp op) {
  Emitter &b = graph.b;
  ListedLookups lookups(b, op);
  SortIdsOp sort = lookups.sort(graph, op.getTables());
  return UpdateRunsOp::create(b, op.getTables(), op.getStates(), sort.getRows(), sort.getOrder(),
                              sort.getStarts(), lookups.places, lookups.factors, op.getGrad(),
                              op.getStep(), op.getFeatureTablesAttr(), op.getOptimizerAttr(),
                              op.getEpsAttr(), op.getWeightDecayAttr(), op.getDecoupledAttr())
      .getResults();
}

} // namespace sluice
