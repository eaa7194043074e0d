#include "Gradient/Backward.h"
#include "Compose/Reductions.h"
#include "Compose/Sequences.h"
#include "Support/GraphShapes.h"
#include "Support/Signature.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;

#include "GradientOpInterface.cpp.inc"

namespace sluice {

void registerGradientRules(DialectRegistry &registry) {
  registerEmbeddingRules(registry);
  registerLinalgRules(registry);
  registerLossRules(registry);
  registerMoveRules(registry);
  registerNormRules(registry);
  registerReductionRules(registry);
  registerSequenceRules(registry);
}

/// In the accumulation type.
static Value sumOf(GraphBuilder &graph, ValueRange terms) {
  return graph.map(llvm::to_vector_of<Read>(terms), [&](const Elements &at) {
    Type wide = accumulationType(elementTypeOf(terms.front()));
    Real sum = at[0].to(wide);
    for (size_t number = 1; number < terms.size(); ++number)
      sum = sum + at[number].to(wide);
    return sum;
  });
}

void Backward::add(Value value, Value grad) {
  // One sum of very many terms would keep them all in memory until the end.
  constexpr size_t maxWaitingTerms = 8;
  if (!wants(value))
    return;
  auto &terms = parts[value].dense;
  terms.push_back(grad);
  if (terms.size() == maxWaitingTerms)
    terms = {sumOf(graph, terms)};
}

void Backward::addRows(Value table, const RowUpdates &updates) {
  table = uncast(table);
  if (wants(table))
    parts[table].updates.push_back(updates);
}

std::pair<Value, SortIdsOp> Backward::sumUpdates(Value table, const RowUpdates &updates,
                                                 bool isDense) {
  auto sort = SortIdsOp::create(
      b, updates.ids, graph.shapeOf(updates.asTallAs ? updates.asTallAs : table)[0].toValue(b),
      isDense);
  return {SumRunsOp::create(b, updates.rows, sort.getOrder(), sort.getStarts(),
                            isDense ? sort.getRuns() : nullptr, updates.isMean),
          sort};
}

Value Backward::gradOf(Value value) {
  auto type = isTensor(value) ? cast<RankedTensorType>(value.getType())
                              : RankedTensorType::get({}, value.getType());
  Parts &own = parts[value];
  for (const RowUpdates &updates : std::exchange(own.updates, {}))
    own.dense.push_back(graph.dropAxes(sumUpdates(value, updates, /*isDense=*/true).first,
                                       type.getRank() == 1 ? Axes{1} : Axes()));
  if (own.dense.empty())
    return graph.fit(
        graph.filled(isTensor(value) ? graph.shapeOf(value) : Indices(), type.getElementType(), 0),
        type);
  Value total = own.dense.size() > 1 ? sumOf(graph, own.dense) : own.dense.front();
  own.dense = {graph.fit(total, type)};
  return own.dense.front();
}

Values Backward::sparseGradOf(Value table) {
  Parts own = parts.lookup(table);
  if (!own.dense.empty() || own.updates.empty() ||
      !llvm::all_of(own.updates, std::mem_fn(&RowUpdates::isSparse)))
    return {};
  RowUpdates all = own.updates.front();
  if (own.updates.size() > 1) {
    Values ids, rows;
    for (const RowUpdates &each : own.updates) {
      ids.push_back(each.ids);
      rows.push_back(graph.widen(each.rows));
    }
    all = {tensor::ConcatOp::create(b, 0, ids), tensor::ConcatOp::create(b, 0, rows)};
  }
  if (all.count)
    return {all.ids, graph.convert(all.rows, elementTypeOf(table)), all.count};
  auto [sums, sort] = sumUpdates(table, all, /*isDense=*/false);
  return {sort.getRows(), graph.convert(sums, elementTypeOf(table)), sort.getCount()};
}

} // namespace sluice
