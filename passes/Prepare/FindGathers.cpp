#include "Passes.h"
#include "Prepare/Gathers.h"
#include "Prepare/Raise.h"

#include "mlir/IR/Matchers.h"

using namespace mlir;

namespace sluice {
#define GEN_PASS_DEF_FINDGATHERSPASS
#include "Passes.h.inc"

using enum arith::CmpIPredicate;

std::optional<Gather> Gather::of(Formula formula) {
  auto extract = formula.open<tensor::ExtractOp>();
  if (!extract)
    return std::nullopt;
  return Gather{extract.getTensor(), llvm::map_to_vector(extract.getIndices(), [&](Value index) {
                  return formula.operand(index).withoutIndexCasts();
                })};
}

std::optional<FormulaPair> asWrapped(const Formula &index) {
  std::optional<Choice> choice = Choice::of(index);
  std::optional<FormulaPair> sides = choice ? sidesOf(choice->condition, slt) : std::nullopt;
  if (!sides || sides->second.asInteger() != 0 ||
      sides->first != choice->ifFalse.withoutIndexCasts())
    return std::nullopt;
  for (const auto &[own, size] : operandsOf<arith::AddIOp>(choice->ifTrue))
    if (own == choice->ifFalse)
      return FormulaPair(sides->first, size.withoutIndexCasts());
  return std::nullopt;
}

bool followsLoop(const Formula &index, unsigned loop) {
  std::optional<FormulaPair> wrapped = asWrapped(index);
  auto position =
      dyn_cast_if_present<AffineDimExpr>((wrapped ? wrapped->first : index).asPosition());
  return position && position.getPosition() == loop;
}

bool GatherRaiser::isExtent(const Formula &formula, Index extent) const {
  Formula plain = formula.withoutIndexCasts();
  if (std::optional<int64_t> known = plain.asInteger())
    return extent.is(*known);
  return !extent.constant() && plain.asScalar() == extent.toValue(graph.b);
}

Value GatherRaiser::raiseLookup(linalg::GenericOp op, const Gather &gather) const {
  Indices table = shapes.shapeOf(gather.source), shape = shapes.shapeOf(op.getResult(0));
  if (table.size() != 2 || shape.empty() || !followsLoop(gather.index[1], shape.size() - 1) ||
      !table[1].sameAs(shape.pop_back_val()))
    return nullptr;
  std::optional<FormulaPair> wrapped = asWrapped(gather.index[0]);
  Formula id = wrapped ? wrapped->first : gather.index[0];
  // Ids of 32 bits are widened.
  id = operandOf<arith::IndexCastOp>(id).value_or(id);
  std::optional<Formula::Element> ids = id.asElement();
  auto followsColumn = [&](AffineExpr at) { return at.isFunctionOfDim(shape.size()); };
  if (!ids || llvm::any_of(ids->index, followsColumn) ||
      !(elementTypeOf(ids->tensor).isInteger(64) || elementTypeOf(ids->tensor).isInteger(32)) ||
      (wrapped && !isExtent(wrapped->second, table[0])))
    return nullptr;

  // The op checks that each id is in range, and no more.
  auto isId = [&](const Formula &side) {
    return side == gather.index[0] || (!wrapped && side == id);
  };
  WalkResult search = op.walk([&](RequireOp check) {
    Formula condition = Formula::ofBody(op).operand(check.getCondition());
    std::optional<FormulaPair> below = sidesOf(condition, slt), from = sidesOf(condition, sge);
    return WalkResult(success((below && isId(below->first) && isExtent(below->second, table[0])) ||
                              (from && isId(from->first) && from->second.asInteger() == 0)));
  });
  if (search.wasInterrupted())
    return nullptr;
  Read read(ids->tensor, ids->index);
  if (wrapped)
    read.tensor = graph.map(shape, read, [&](const Elements &at) {
      Index given = at.integer(0), height(graph.b, table[0].toValue(graph.b));
      return toI64(graph.b, select((given < 0) & (given + height >= 0), given + height, given));
    });
  else if (read.index.size() != shape.size() || read.index != Read(read.tensor).index)
    read.tensor = graph.copy(shape, read);
  return EmbeddingOp::create(graph.b, ValueRange{gather.source, read.tensor});
}

/// Along an open axis the index is `extent == 1 ? 0 : position`, in case that is stretched.
Value GatherRaiser::raiseBroadcast(linalg::GenericOp op, const Gather &gather) const {
  Indices from = shapes.shapeOf(gather.source), shape = shapes.shapeOf(op.getResult(0));
  if (from.size() > shape.size())
    return nullptr;
  Axes loops;
  for (auto [axis, index, extent] : llvm::enumerate(gather.index, from)) {
    size_t loop = shape.size() - from.size() + axis;
    std::optional<Choice> choice = Choice::of(index);
    std::optional<FormulaPair> sides = choice ? sidesOf(choice->condition, eq) : std::nullopt;
    bool mayStretch = sides && isExtent(sides->first, extent) && sides->second.asInteger() == 1 &&
                      choice->ifTrue.asInteger() == 0;
    if (extent.is(1) && index.asInteger() == 0)
      loops.push_back(-1);
    else if (extent.sameAs(shape[loop]) && followsLoop(mayStretch ? choice->ifFalse : index, loop))
      loops.push_back(static_cast<int64_t>(loop));
    else
      return nullptr;
  }
  return llvm::equal(from, shape, std::mem_fn(&Index::sameAs))
             ? gather.source
             : graph.copy(shape, {gather.source, loops});
}

Value GatherRaiser::raiseReshape(linalg::GenericOp op, const Gather &gather) const {
  auto from = cast<RankedTensorType>(gather.source.getType());
  auto type = cast<RankedTensorType>(op.getType(0));
  if (!from.hasStaticShape() || !type.hasStaticShape() || from.getRank() <= type.getRank() ||
      from.getNumElements() != type.getNumElements() || from.getNumElements() == 0)
    return nullptr;
  auto groups = getReassociationIndicesForCollapse(from.getShape(), type.getShape());
  int64_t stride = from.getNumElements();
  for (auto [index, extent] : llvm::zip(gather.index, from.getShape())) {
    std::optional<FormulaPair> wrapped = asWrapped(index);
    std::optional<Formula::Element> element = (wrapped ? wrapped->first : index).asElement();
    DenseIntElementsAttr values;
    if (!element || !matchPattern(element->tensor, m_Constant(&values)) ||
        element->index != Read(op.getResult(0)).index)
      return nullptr;
    stride /= extent;
    for (int64_t position = 0; const APInt &value : values)
      if (value.getSExtValue() != position++ / stride % extent)
        return nullptr;
  }
  return groups ? tensor::CollapseShapeOp::create(graph.b, gather.source, *groups) : Value();
}

namespace {

Value raiseGather(const GatherRaiser &raiser, linalg::GenericOp op) {
  bool hasChecks = op.walk([](RequireOp) { return WalkResult::interrupt(); }).wasInterrupted();
  if (!op.getIndexingMapsArray().back().isIdentity())
    return hasChecks ? nullptr : raiser.raiseBag(op);
  // An op that only copies another's gather is not one itself.
  Value yielded = op.getBody()->getTerminator()->getOperand(0);
  std::optional<Gather> gather = Gather::of(Formula::ofBody(op));
  if (!gather || yielded.getParentBlock() != op.getBody() || !yielded.getDefiningOp())
    return nullptr;
  if (Value lookup = raiser.raiseLookup(op, *gather); lookup || hasChecks)
    return lookup;
  for (auto raise :
       {&GatherRaiser::raiseBroadcast, &GatherRaiser::raisePad, &GatherRaiser::raiseReshape})
    if (Value raised = (raiser.*raise)(op, *gather))
      return raised;
  return nullptr;
}

struct FindGathersPass : impl::FindGathersPassBase<FindGathersPass> {
  void runOnOperation() override {
    func::FuncOp function = getOperation();
    auto findMove = [](Operation *op) {
      return WalkResult(failure(isa<tensor::ExtractOp, tensor::InsertSliceOp>(op)));
    };
    if (!function.walk(findMove).wasInterrupted())
      return;
    Emitter b(function.getLoc(), &getContext());
    GraphShapes shapes(b, GraphShapes::Checks::AlreadyEmitted);
    if (failed(shapes.resolve(function)))
      return signalPassFailure();
    auto replace = [&](Value result, Value raised) -> Value {
      if (!raised)
        return nullptr;
      raised = GraphBuilder(b).fit(raised, result.getType());
      shapes.copyShape(result, raised);
      return raised;
    };
    GraphBuilder graph(b);
    GatherRaiser raiser{graph, shapes};
    raiseGenerics(function, [&](GraphBuilder &, linalg::GenericOp op) {
      b.setInsertionPoint(op);
      b.setLoc(op.getLoc());
      return replace(op.getResult(0), raiseGather(raiser, op));
    });
    for (auto last : function.getOps<tensor::InsertSliceOp>()) {
      b.setInsertionPoint(last);
      b.setLoc(last.getLoc());
      if (Value pad = replace(last, raiser.raiseCircularPad(last)))
        last.replaceAllUsesWith(pad);
    }
  }
};

} // namespace
} // namespace sluice
