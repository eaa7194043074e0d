#include "Ops.h"

#include "mlir/IR/DialectImplementation.h"

using namespace mlir;

namespace sluice {
namespace {

using Shapes = SmallVector<ResultShape, 1>;

Type pooledTypeOf(ValueRange tables) {
  auto found = llvm::find_if(tables, [](Value table) { return elementTypeOf(table).isF64(); });
  return accumulationType(elementTypeOf(found == tables.end() ? tables.front() : *found));
}

template <typename Adaptor>
LogicalResult applyTableRules(ShapeRules &rules, Adaptor op) {
  if (op.getTables().empty()) // embedding_bag_collection_c1
    return rules.fail("expects a table");
  for (auto [number, table] : llvm::enumerate(op.getTables()))
    if (rankOf(table) != 2)
      return rules.fail(llvm::formatv("expects table {0} to have rank 2, but got rank {1}", number,
                                      rankOf(table)));
  SmallVector<int64_t> features = tablesOfFeatures(op);
  if (features.empty()) // embedding_bag_collection_c2
    return rules.fail("expects a feature, but feature_tables is empty");
  for (int64_t table : features)
    if (table < 0 || std::cmp_greater_equal(table, op.getTables().size()))
      return rules.fail(llvm::formatv("expects feature_tables in [0, {0}), but got {1}",
                                      op.getTables().size(), table));
  return success();
}

/// Gives the number of samples.
template <typename Adaptor>
FailureOr<Index> applyBagRules(ShapeRules &rules, Adaptor op) {
  if (failed(applyTableRules(rules, op)))
    return failure();
  int64_t features = std::ssize(tablesOfFeatures(op));
  ArrayAttr modes = op.getModes();
  // embedding_bag_collection_c3
  if (modes.size() != 1 && std::cmp_not_equal(modes.size(), features))
    return rules.fail(
        llvm::formatv("expects one mode or {0}, but got {1}", features, modes.size()));
  if (llvm::is_contained(modes, BagModeAttr::get(modes.getContext(), BagMode::Max)))
    return rules.fail("expects modes sum or mean, but got max");
  for (Operand each : {Operand{op.getIds(), "ids"}, Operand{op.getOffsets(), "offsets"}})
    if (rankOf(each.value) != 1) // embedding_bag_collection_c4
      return rules.fail(llvm::formatv("expects '{0}' to have rank 1, but got rank {1}", each.role,
                                      rankOf(each.value)));
  Index count = rules.shapeOf(op.getOffsets())[0], bags = max(count - 1, 0);
  rules.require((count > 0) & equal(bags % features, 0),
                rules.nameOf({op.getOffsets(), "offsets"}) +
                    " has {} entries, but needs {} for each sample and the last offset",
                {count, features});
  return bags / features;
}

/// Gives the shape of the pooled features.
template <typename Adaptor>
FailureOr<Indices> applyCollectionRules(ShapeRules &rules, Adaptor op) {
  FailureOr<Index> samples = applyBagRules(rules, op);
  if (failed(samples))
    return failure();
  if (Value weights = op.getWeights()) { // embedding_bag_collection_c5
    Type type = pooledTypeOf(op.getTables());
    if (hasMean(op.getModes()))
      return rules.fail("expects mode sum with 'weights', but got mean");
    if (elementTypeOf(weights) != type || rankOf(weights) != 1)
      return rules.fail(llvm::formatv("expects 'weights' to have rank 1 and type {0}, but got {1}",
                                      type, weights.getType()));
    rules.requireSameExtent({op.getIds(), "ids"}, 0, {weights, "weights"}, 0);
  }
  Indices widths;
  for (int64_t table : tablesOfFeatures(op))
    widths.push_back(rules.shapeOf(op.getTables()[table])[1]);
  return Indices{*samples, saturatingSum(widths)};
}

template <typename Adaptor>
LogicalResult applyGradientRules(ShapeRules &rules, Adaptor op) {
  FailureOr<Indices> pooled = applyCollectionRules(rules, op);
  if (failed(pooled))
    return failure();
  Indices grad = rules.shapeOf(op.getGrad());
  if (grad.size() != 2) // update_tables_c6, table_gradients_c6
    return rules.fail("expects 'grad' to have rank 2, but got rank " + Twine(grad.size()));
  rules.require(equal(grad[0], (*pooled)[0]) & equal(grad[1], (*pooled)[1]),
                rules.nameOf({op.getGrad(), "grad"}) +
                    " has shape [{}, {}], but the pooled features have shape [{}, {}]",
                {grad[0], grad[1], (*pooled)[0], (*pooled)[1]});
  return success();
}

Shapes stackedGradientShapes(ShapeRules &rules, ValueRange tables, Index room) {
  Index widest = 0;
  for (Value table : tables)
    widest = max(widest, rules.shapeOf(table)[1]);
  Type word = IntegerType::get(tables.front().getContext(), 64);
  return {{{room}, word}, {{room, widest}, pooledTypeOf(tables)}, {{std::ssize(tables) + 1}, word}};
}

template <typename Adaptor>
LogicalResult applyStepRules(ShapeRules &rules, Adaptor op) { // update_tables_c9
  StepOperands step(op.getStep());
  bool hasBetas = op.getOptimizer() == Optimizer::Adam;
  if (step.numbers.size() != (hasBetas ? 3 : 1) ||
      !llvm::all_of(step.numbers.getTypes(), llvm::IsaPred<FloatType>))
    return rules.fail(Twine("expects a float rate and ") + (hasBetas ? "two" : "no") +
                      " betas for " + stringifyEnum(op.getOptimizer()));
  if (!step.seeds)
    return success();
  if (rankOf(step.seeds) != 1)
    return rules.fail("expects 'seeds' to have rank 1, but got rank " + Twine(rankOf(step.seeds)));
  Index count = rules.shapeOf(step.seeds)[0], tables = std::ssize(op.getTables());
  rules.require(equal(count, tables),
                rules.nameOf({step.seeds, "seeds"}) + " has {} entries, but there are {} tables",
                {count, tables});
  return success();
}

/// Gives the shapes of the tables and their states.
template <typename Adaptor>
ResultShapes applyOptimizerRules(ShapeRules &rules, Adaptor op) {
  if (failed(applyStepRules(rules, op)))
    return failure();
  Optimizer optimizer = op.getOptimizer();
  size_t numTables = op.getTables().size();
  size_t numStates = numTables * (optimizer == Optimizer::Sgd    ? 0
                                  : optimizer == Optimizer::Adam ? 2
                                                                 : 1);
  if (op.getStates().size() != numStates) // update_tables_c7
    return rules.fail(llvm::formatv("expects {0} states for {1}, but got {2}", numStates,
                                    stringifyEnum(optimizer), op.getStates().size()));
  int64_t rank = optimizer == Optimizer::RowwiseAdagrad ? 1 : 2;
  for (auto [number, state] : llvm::enumerate(op.getStates())) {
    Value table = op.getTables()[number % numTables];
    Type type = accumulationType(elementTypeOf(table));
    if (rankOf(state) != rank || elementTypeOf(state) != type)
      return rules.fail(llvm::formatv("expects a state of rank {0} and type {1}, but got {2}", rank,
                                      type, state.getType()));
    for (int64_t axis = 0; axis < rank; ++axis)
      rules.requireSameExtent({table, "table"}, axis, {state, "state"}, axis);
  }
  if (!(op.getEps() >= 0 && op.getWeightDecay() >= 0)) // update_tables_c8
    return rules.fail(llvm::formatv("expects eps and weight_decay of 0 or more, but got {0:e} and "
                                    "{1:e}",
                                    op.getEps(), op.getWeightDecay()));
  if (op.getWeightDecay() != 0 && optimizer != Optimizer::RowwiseAdagrad)
    return rules.fail("expects no weight_decay with " + stringifyEnum(optimizer));
  Shapes shapes;
  for (ValueRange tensors : {op.getTables(), op.getStates()})
    for (Value tensor : tensors)
      shapes.push_back({rules.shapeOf(tensor), elementTypeOf(tensor)});
  return shapes;
}

} // namespace

BagMode modeOfFeature(ArrayAttr modes, size_t feature) {
  return cast<BagModeAttr>(modes[modes.size() == 1 ? 0 : feature]).getValue();
}

bool hasMean(ArrayAttr modes) {
  return llvm::is_contained(modes, BagModeAttr::get(modes.getContext(), BagMode::Mean));
}

ParseResult parseModes(OpAsmParser &parser, ArrayAttr &modes) {
  SmallVector<Attribute> all;
  ParseResult result = parser.parseCommaSeparatedList([&]() -> ParseResult {
    FailureOr<BagMode> mode = FieldParser<BagMode>::parse(parser);
    if (succeeded(mode))
      all.push_back(BagModeAttr::get(parser.getContext(), *mode));
    return LogicalResult(mode);
  });
  modes = parser.getBuilder().getArrayAttr(all);
  return result;
}

void printModes(OpAsmPrinter &printer, Operation *, ArrayAttr modes) {
  llvm::interleaveComma(modes.getAsRange<BagModeAttr>(), printer,
                        [&](BagModeAttr mode) { printer << stringifyEnum(mode.getValue()); });
}

ParseResult parseStep(OpAsmParser &parser, SmallVectorImpl<OpAsmParser::UnresolvedOperand> &all) {
  if (parser.parseKeyword("rate") || parser.parseOperand(all.emplace_back()))
    return failure();
  if (succeeded(parser.parseOptionalKeyword("betas")) && parser.parseOperandList(all))
    return failure();
  return failure(succeeded(parser.parseOptionalKeyword("seeds")) &&
                 parser.parseOperand(all.emplace_back()));
}

void printStep(OpAsmPrinter &printer, Operation *, ValueRange all) {
  StepOperands step(all);
  printer << "rate " << step.rate();
  if (!step.betas().empty())
    printer << " betas " << step.betas();
  if (step.seeds)
    printer << " seeds " << step.seeds;
}

ResultShapes EmbeddingBagCollectionOp::inferShapes(ShapeRules &rules, Adaptor op) {
  FailureOr<Indices> extents = applyCollectionRules(rules, op);
  if (failed(extents))
    return failure();
  return oneResult(*extents, pooledTypeOf(op.getTables()));
}

ResultShapes TableGradientsOp::inferShapes(ShapeRules &rules, Adaptor op) {
  if (failed(applyGradientRules(rules, op)))
    return failure();
  Indices heights;
  for (Value table : op.getTables())
    heights.push_back(rules.shapeOf(table)[0]);
  Index room = min(rules.shapeOf(op.getIds())[0], saturatingSum(heights));
  return stackedGradientShapes(rules, op.getTables(), room);
}

ResultShapes UpdateTablesOp::inferShapes(ShapeRules &rules, Adaptor op) {
  if (failed(applyGradientRules(rules, op)))
    return failure();
  return applyOptimizerRules(rules, op);
}

std::vector<EmbeddingBagOp::Adaptor> bagsOf(PoolBagsOp::Adaptor op) {
  std::vector<EmbeddingBagOp::Adaptor> bags;
  for (auto [operands, settings] : llvm::zip(op.getBags(), op.getSettings())) {
    EmbeddingBagOp::Properties properties;
    auto nowhere = UnknownLoc::get(settings.getContext());
    if (failed(EmbeddingBagOp::setPropertiesFromAttr(properties, settings,
                                                     [&] { return emitError(nowhere); })) ||
        !properties.mode ||
        std::cmp_not_equal(llvm::sum_of(properties.operandSegmentSizes), operands.size()))
      return {};
    bags.emplace_back(operands, DictionaryAttr::get(settings.getContext()), properties);
  }
  return bags;
}

ResultShapes PoolBagsOp::inferShapes(ShapeRules &rules, Adaptor op) {
  Indices counts, widths;
  for (const EmbeddingBagOp::Adaptor &bag : bagsOf(op)) {
    ResultShapes own = EmbeddingBagOp::inferShapes(rules, bag);
    if (failed(own))
      return failure();
    counts.push_back(own->front().extents[0]);
    widths.push_back(own->front().extents[1]);
  }
  if (counts.empty())
    return rules.fail("expects the operands and properties of one bag or more");
  return oneResult({counts.front(), saturatingSum(widths)}, op.getElementType());
}

ResultShapes ListLookupsOp::inferShapes(ShapeRules &rules, Adaptor op) {
  if (failed(applyBagRules(rules, op)))
    return failure();
  Index size = rules.shapeOf(op.getIds())[0];
  Type word = IntegerType::get(op.getIds().getContext(), 64);
  return Shapes{{{size}, word},
                {{size}, word},
                {{hasMean(op.getModes()) ? size : 0}, pooledTypeOf(op.getTables())}};
}

ResultShapes LookupDotsOp::inferShapes(ShapeRules &rules, Adaptor op) {
  if (failed(applyTableRules(rules, op)))
    return failure();
  return oneResult(rules.shapeOf(op.getKeys()), pooledTypeOf(op.getTables()));
}

ResultShapes SumTableRunsOp::inferShapes(ShapeRules &rules, Adaptor op) {
  if (failed(applyTableRules(rules, op)))
    return failure();
  return stackedGradientShapes(rules, op.getTables(), rules.shapeOf(op.getKeys())[0]);
}

ResultShapes DealRowsOp::inferShapes(ShapeRules &rules, Adaptor op) {
  Shapes shapes;
  Type word = elementTypeOf(op.getRows());
  for (auto [table, type] : llvm::zip(op.getTables(), op.getTypes().getAsValueRange<TypeAttr>())) {
    Indices shape = rules.shapeOf(table);
    if (!op.getSparse()) {
      shapes.push_back({shape, type});
      continue;
    }
    Index room = min(rules.shapeOf(op.getRows())[0], shape[0]);
    shapes.append({{{room}, word}, {{room, shape[1]}, type}, {{}, word}});
  }
  return shapes;
}

ResultShapes UpdateRunsOp::inferShapes(ShapeRules &rules, Adaptor op) {
  if (failed(applyTableRules(rules, op)))
    return failure();
  return applyOptimizerRules(rules, op);
}

} // namespace sluice
