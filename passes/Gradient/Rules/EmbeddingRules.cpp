// A lookup's gradient is one update for each id. The updates fuse into the sum, and never exist.
#include "Compose/Collections.h"
#include "Compose/Ids.h"
#include "Gradient/Backward.h"

using namespace mlir;

namespace sluice {
namespace {

void differentiateEmbedding(Backward &backward, EmbeddingOp op) {
  GraphBuilder &graph = backward.graph;
  backward.addRows(op.getTable(),
                   {listCheckedIds(graph, op.getIds(), op.getTable(), op.getPaddingIdx()),
                    graph.join(backward.gradOf(op), 0, rankOf(op) - 1), op.getSparse(),
                    op.getScaleGradByFreq()});
}

void differentiateScaledEmbedding(Backward &backward, ScaledEmbeddingOp op) {
  Emitter &b = backward.b;
  GraphBuilder &graph = backward.graph;
  Value grad = backward.gradOf(op);
  auto addTerm = [&](Value table, Operand written, Value alpha) {
    Value ids = widenIds(graph, written, op.getUnsignedIds());
    if (backward.wants(table)) {
      Value scaled = !alpha ? grad : graph.map({grad}, [&](const Elements &at) {
        return at[0] * Real(b, alpha).to(at[0].type());
      });
      backward.addRows(table, {listCheckedIds(graph, ids, table, std::nullopt),
                               graph.join(scaled, 0, rankOf(op) - 1)});
    }
    if (backward.wants(alpha)) {
      Value rows = EmbeddingOp::create(b, ValueRange{table, ids});
      backward.add(alpha, graph.total(graph.reduce(Reduction::Dot, {grad, rows}, rankOf(op) - 1)));
    }
  };
  addTerm(op.getTable1(), {op.getI1(), "i1"}, op.getAlpha1());
  if (op.getTable2())
    addTerm(op.getTable2(), {op.getI2(), "i2"}, op.getAlpha2());
}

/// Works on the ids as one row, cut by offsets.
class BagRule {
public:
  BagRule(Backward &backward, EmbeddingBagOp op)
      : backward(backward), graph(backward.graph), b(backward.b), op(op), rank(rankOf(op.getIds())),
        offsets(op.getOffsets()), includesLast(offsets && op.getIncludeLastOffset()) {
    if (offsets)
      bags = BagNumbersOp::create(b, op.getIds(), offsets, includesLast);
    ids = listCheckedIds(graph, op.getIds(), op.getTable(), op.getPaddingIdx());
    if (offsets)
      return;
    Indices shape = graph.shapeOf(op.getIds());
    bags =
        graph.map({ids}, [&](const Elements &at) { return toI64(b, at.position(0) / shape[1]); });
    offsets = graph.map(shape[0], {},
                        [&](const Elements &at) { return toI64(b, at.position(0) * shape[1]); });
  }

  void run() {
    Value grad = backward.gradOf(op);
    if (backward.wants(op.getTable()))
      backward.addRows(op.getTable(), {findMembers(), buildUpdates(grad), op.getSparse(),
                                       op.getScaleGradByFreq()});
    if (!backward.wants(op.getWeights()))
      return;
    Value dots = graph.reduce(Reduction::Dot, {ofEachId(grad), lookUpRows()}, 1);
    Value kept = graph.map({ids, Read(dots, Axes{0, -1})},
                           [](const Elements &at) { return select(at.integer(0) < 0, 0, at[1]); });
    backward.add(op.getWeights(), graph.split(kept, 0, graph.shapeOf(op.getIds())));
  }

private:
  Value ofEachId(Value ofBags) { return GatherRowsOp::create(b, ofBags, bags); }

  /// With no bags at all, the ids belong to none.
  Value findMembers() {
    if (rank == 2)
      return ids;
    return graph.map({ids, bags}, [&](const Elements &at) {
      return toI64(b, select(at.integer(1) < 0, -1, at.integer(0)));
    });
  }

  Value lookUpRows() {
    Value table = op.getMaxNorm() ? graph.widen(op.getTable()) : op.getTable();
    auto rows = EmbeddingOp::create(b, ValueRange{table, op.getIds()});
    rows.setMaxNormAttr(op.getMaxNormAttr());
    rows.setNormTypeAttr(op.getNormTypeAttr());
    return graph.join(rows, 0, rank);
  }

  /// Counts each bag's ids that are not padding, as a bag sum over a table that holds 0 and 1.
  Value countMembers() {
    Value table = graph.map({2, 1}, {}, [&](const Elements &at) {
      return Real::fromIndex(b, b.getF64Type(), at.position(0));
    });
    Value counts = graph.map(
        {ids}, [&](const Elements &at) { return toI64(b, select(at.integer(0) < 0, 0, 1)); });
    return EmbeddingBagOp::create(b, BagMode::Sum, table, counts, offsets, nullptr, includesLast,
                                  nullptr, nullptr);
  }

  Value buildUpdates(Value grad) {
    if (op.getMode() == BagMode::Mean)
      return ofEachId(graph.map({grad, Read::spread(countMembers(), 1)},
                                [](const Elements &at) { return at[0] / at[1].to(at[0].type()); }));
    if (op.getMode() == BagMode::Max) {
      Value winners = BagWinnersOp::create(b, lookUpRows(), ids, offsets, includesLast);
      return graph.map({ofEachId(grad), ofEachId(winners)}, [](const Elements &at) {
        return select(equal(at.integer(1), at.position(0)), at[0], 0);
      });
    }
    if (!op.getWeights())
      return ofEachId(grad);
    return graph.map({ofEachId(grad), Read(graph.join(op.getWeights(), 0, rank), Axes{0})},
                     [](const Elements &at) { return at[0] * at[1]; });
  }

  Backward &backward;
  GraphBuilder &graph;
  Emitter &b;
  EmbeddingBagOp op;
  int64_t rank;
  Value offsets;
  bool includesLast;
  /// For each position: its id, or -1 for padding, and its bag.
  Value ids, bags;
};

void differentiateBag(Backward &backward, EmbeddingBagOp op) { BagRule(backward, op).run(); }

void differentiateCollection(Backward &backward, EmbeddingBagCollectionOp op) {
  Emitter &b = backward.b;
  Values tables;
  SmallVector<int64_t> numbers;
  SmallVector<Type> types;
  for (auto [number, table] : llvm::enumerate(op.getTables())) {
    if (!backward.wants(table))
      continue;
    tables.push_back(table);
    numbers.push_back(static_cast<int64_t>(number));
    // A gradient with other parts is rounded only once they are added.
    bool isWhole = isa<BlockArgument>(table) && hasOneReader(table);
    types.push_back(isWhole ? elementTypeOf(table) : accumulationType(elementTypeOf(table)));
  }
  Value grad = backward.gradOf(op);
  if (backward.wants(op.getWeights())) {
    ListedLookups lookups(b, op);
    backward.add(op.getWeights(),
                 LookupDotsOp::create(b, op.getTables(), lookups.keys, lookups.places, grad,
                                      op.getFeatureTablesAttr()));
  }
  if (tables.empty())
    return;
  auto all =
      TableGradientsOp::create(b, op.getModes(), op.getTables(), op.getIds(), op.getOffsets(),
                               op.getWeights(), grad, op.getFeatureTablesAttr());
  ValueRange dealt = DealRowsOp::create(b, tables, all.getRows(), all.getValues(), all.getBounds(),
                                        numbers, b.getTypeArrayAttr(types), op.getSparse())
                         .getResults();
  for (auto [at, table] : llvm::enumerate(tables))
    if (op.getSparse())
      backward.addRows(table, {.ids = dealt[3 * at],
                               .rows = dealt[3 * at + 1],
                               .isSparse = true,
                               .count = dealt[3 * at + 2]});
    else
      backward.add(table, dealt[at]);
}

} // namespace

void registerEmbeddingRules(DialectRegistry &registry) {
  attachRules<SluiceDialect, differentiateEmbedding, differentiateScaledEmbedding, differentiateBag,
              differentiateCollection>(registry);
}

} // namespace sluice
