// The ops that work on each token alone.
#include "Padding/Tokens.h"
#include "Products/Contraction.h"

using namespace mlir;

namespace sluice {
namespace {

using Found = std::optional<Layout>;

/// The operand whose layout decides: a packed one if there is any.
OpOperand *findLead(Tokens &tokens, Operation *op) {
  OpOperand *lead = nullptr;
  for (OpOperand &operand : op->getOpOperands()) {
    if (tokens.isPacked(operand.get()))
      return &operand;
    if (!lead && tokens.layouts.contains(operand.get()))
      lead = &operand;
  }
  return lead;
}

/// The layout of what `map` reads from loops with this layout. Nothing if it misses a loop with
/// factors, or does not just follow it.
Found layoutThrough(AffineMap map, const Layout &loops) {
  Layout layout(map.getNumResults());
  for (auto [loop, factors] : llvm::enumerate(loops)) {
    if (factors.empty())
      continue;
    std::optional<unsigned> axis = map.getResultPosition(getAffineDimExpr(loop, map.getContext()));
    if (!axis || map.dropResult(*axis).isFunctionOfDim(loop))
      return std::nullopt;
    layout[*axis] = factors;
  }
  return layout;
}

Found findLoops(linalg::GenericOp op, OpOperand &operand, const Layout &layout) {
  Layout loops(op.getNumLoops());
  for (auto [position, factors] :
       llvm::zip(op.getMatchingIndexingMap(&operand).getResults(), layout)) {
    auto loop = dyn_cast<AffineDimExpr>(position);
    if (!factors.empty() && (!loop || !loops[loop.getPosition()].empty()))
      return std::nullopt;
    if (!factors.empty())
      loops[loop.getPosition()] = factors;
  }
  return loops;
}

bool followsTokens(AffineExpr position, const Layout &loops) {
  return llvm::any_of(llvm::seq(loops.size()), [&](size_t loop) {
    return !loops[loop].empty() && position.isFunctionOfDim(loop);
  });
}

Found findGenericLayout(Tokens &tokens, linalg::GenericOp op, OpOperand &lead) {
  Found loops = findLoops(op, lead, tokens.layouts.at(lead.get()));
  if (!loops)
    return std::nullopt;
  for (OpOperand &operand : op->getOpOperands()) {
    AffineMap map = op.getMatchingIndexingMap(&operand);
    if (tokens.isPacked(operand.get()) &&
        layoutThrough(map, *loops) != tokens.layouts.at(operand.get()))
      return std::nullopt;
    for (AffineExpr position : map.getResults())
      if (!isa<AffineDimExpr>(position) && followsTokens(position, *loops))
        return std::nullopt;
  }
  WalkResult search = op.getBody()->walk([&](Operation *nested) {
    auto index = dyn_cast<linalg::IndexOp>(nested);
    bool looksAround =
        index ? !(*loops)[index.getDim()].empty()
              : isa<tensor::ExtractOp>(nested) && tokens.isPacked(nested->getOperand(0));
    return looksAround ? WalkResult::interrupt() : WalkResult::advance();
  });
  return search.wasInterrupted() ? std::nullopt
                                 : layoutThrough(op.getIndexingMapsArray().back(), *loops);
}

Found withoutAxes(Layout layout, ArrayRef<int64_t> axes, bool keepsThem) {
  for (int64_t axis : llvm::reverse(axes)) {
    if (!layout[axis].empty())
      return std::nullopt;
    if (!keepsThem)
      layout.erase(layout.begin() + axis);
  }
  return layout;
}

Found findSliceLayout(Tokens &tokens, tensor::ExtractSliceOp op, const Layout &layout,
                      const EqualExtents &areEqual) {
  Indices whole = tokens.shapes.shapeOf(op.getSource());
  Indices sizes = toIndices(tokens.b, op.getMixedSizes());
  for (auto [axis, factors] : llvm::enumerate(layout))
    if (!factors.empty() &&
        !(areEqual(sizes[axis], whole[axis]) && op.getStaticStrides()[axis] == 1))
      return std::nullopt;
  return withoutAxes(layout, llvm::to_vector_of<int64_t>(op.getDroppedDims().set_bits()), false);
}

/// An operand that follows only some of the loops with factors, such as a table of positions, is
/// first broadcast along all of them.
Value packRead(Tokens &tokens, Value tensor, AffineMap &map, const Layout &loops,
               ArrayRef<Index> lengths) {
  if (llvm::none_of(map.getResults(), [&](AffineExpr at) { return followsTokens(at, loops); }))
    return tensor;
  if (Found layout = layoutThrough(map, loops))
    return tokens.packed(tensor, *layout);
  Emitter &b = tokens.b;
  SmallVector<AffineExpr> positions;
  Indices shape;
  Layout layout;
  for (auto [loop, factors] : llvm::enumerate(loops))
    if (!factors.empty()) {
      positions.push_back(b.getAffineDimExpr(loop));
      shape.push_back(lengths[loop]);
      layout.push_back(factors);
    }
  Axes axes;
  for (auto [position, extent] : llvm::zip(map.getResults(), tokens.graph.shapeOf(tensor))) {
    if (followsTokens(position, loops)) {
      axes.push_back(llvm::find(positions, position) - positions.begin());
      continue;
    }
    axes.push_back(std::ssize(positions));
    positions.push_back(position);
    shape.push_back(extent);
    layout.emplace_back();
  }
  map = AffineMap::get(map.getNumDims(), 0, positions, b.getContext());
  return tokens.packed(tokens.graph.copy(shape, Read(tensor, axes)), layout);
}

Value packGeneric(Tokens &tokens, linalg::GenericOp op, const Layout &layout) {
  SmallVector<AffineMap> maps = op.getIndexingMapsArray();
  Layout loops = *findLoops(op, *op.getDpsInitOperand(0), layout);
  Indices lengths(loops.size());
  for (auto [axis, extent] : llvm::enumerate(tokens.shapes.shapeOf(op.getResult(0))))
    lengths[maps.back().getDimPosition(axis)] = extent;
  Values operands;
  for (auto [operand, map] : llvm::zip(op->getOperands(), maps))
    operands.push_back(packRead(tokens, operand, map, loops, lengths));
  auto twin = cast<linalg::GenericOp>(tokens.b.clone(*op));
  twin->setOperands(operands);
  twin.setIndexingMapsAttr(tokens.b.getAffineMapArrayAttr(maps));
  twin.getResult(0).setType(operands.back().getType());
  return twin.getResult(0);
}

Value packSlice(Tokens &tokens, tensor::ExtractSliceOp op) {
  Layout layout = tokens.layouts.at(op.getSource());
  Value source = tokens.packed(op.getSource(), layout);
  auto sizes =
      llvm::map_to_vector(tokens.packedShape(toIndices(tokens.b, op.getMixedSizes()), layout),
                          [&](Index size) { return size.toFoldResult(tokens.b); });
  Value slice = tensor::ExtractSliceOp::create(tokens.b, source, op.getMixedOffsets(), sizes,
                                               op.getMixedStrides());
  return tokens.graph.dropAxes(slice, llvm::to_vector_of<int64_t>(op.getDroppedDims().set_bits()));
}

} // namespace

std::optional<Layout> findPerTokenLayout(Tokens &tokens, Operation *op,
                                         const EqualExtents &areEqual) {
  OpOperand *lead = findLead(tokens, op);
  if (!lead || op->getNumResults() != 1)
    return std::nullopt;
  Layout layout = tokens.layouts.at(lead->get());
  int64_t rank = std::ssize(layout);
  // Where only one operand may have tokens.
  auto onlyFrom = [&](Value operand, Found found) {
    auto isElsewhere = [&](Value each) { return each != operand && tokens.isPacked(each); };
    return lead->get() == operand && llvm::none_of(op->getOperands(), isElsewhere) ? found
                                                                                   : Found();
  };
  return llvm::TypeSwitch<Operation *, Found>(op)
      .Case([&](linalg::GenericOp own) { return findGenericLayout(tokens, own, *lead); })
      .Case([&](tensor::CastOp) { return layout; })
      .Case([&](tensor::CollapseShapeOp own) {
        return rankOf(own) == 0 ? Found()
                                : layout.joined(own.getReassociationIndices(),
                                                tokens.shapes.shapeOf(own.getSrc()));
      })
      .Case([&](tensor::ExpandShapeOp own) {
        return layout.split(own.getReassociationIndices(), tokens.shapes.shapeOf(own), areEqual);
      })
      .Case([&](tensor::ExtractSliceOp own) {
        return findSliceLayout(tokens, own, layout, areEqual);
      })
      .Case([&](tensor::ConcatOp own) {
        bool agree = llvm::all_of(own.getInputs(), [&](Value part) {
          return !tokens.isPacked(part) || tokens.layouts.at(part) == layout;
        });
        return agree ? withoutAxes(layout, static_cast<int64_t>(own.getDim()), true) : Found();
      })
      .Case([&](EmbeddingOp own) {
        layout.emplace_back();
        return onlyFrom(own.getIds(), layout);
      })
      .Case([&](EmbeddingBagOp own) {
        bool isPerRow = op->getNumOperands() == 2;
        return isPerRow ? onlyFrom(own.getIds(), withoutAxes(layout, rank - 1, true)) : Found();
      })
      .Case<LayerNormOp, RmsNormOp>([&](auto own) {
        bool isFree = layout.isFreeFrom(fromEndIfNegative(own.getAxis(), rank));
        return isFree ? onlyFrom(own.getInput(), layout) : Found();
      })
      .Case<NormalizeOp, SoftmaxOp>([&](auto own) {
        return withoutAxes(layout, fromEndIfNegative(own.getAxis(), rank), true);
      })
      .Case<ReduceOp, VectorNormOp>([&](auto own) {
        return withoutAxes(layout, sortedAxes(own.getAxes(), rank), own.getKeepdim());
      })
      .Default([](Operation *) { return std::nullopt; });
}

bool isProductOfTokens(Tokens &tokens, Operation *op) {
  auto generic = dyn_cast<linalg::GenericOp>(op);
  if (!generic || !Contraction::of(generic))
    return false;
  Layout loops =
      *findLoops(generic, *generic.getDpsInitOperand(0), tokens.layouts.at(op->getResult(0)));
  return llvm::any_of(ArrayRef(generic.getIndexingMapsArray()).drop_back(), [&](AffineMap map) {
    return llvm::none_of(map.getResults(), [&](AffineExpr at) { return followsTokens(at, loops); });
  });
}

Value packPerToken(Tokens &tokens, Operation *op, const Layout &layout) {
  GraphBuilder &graph = tokens.graph;
  if (auto generic = dyn_cast<linalg::GenericOp>(op))
    return packGeneric(tokens, generic, layout);
  if (auto slice = dyn_cast<tensor::ExtractSliceOp>(op))
    return packSlice(tokens, slice);
  OpOperand *lead = findLead(tokens, op);
  Value input = tokens.packed(lead->get(), tokens.layouts.at(lead->get()));
  Indices shape = tokens.packedShape(tokens.shapes.shapeOf(op->getResult(0)), layout);
  if (isa<tensor::CastOp>(op))
    return input;
  if (auto collapse = dyn_cast<tensor::CollapseShapeOp>(op))
    return tensor::CollapseShapeOp::create(tokens.b, input, collapse.getReassociationIndices());
  if (auto expand = dyn_cast<tensor::ExpandShapeOp>(op)) {
    for (const ReassociationIndices &group : expand.getReassociationIndices())
      input = graph.split(input, group.front(), ArrayRef(shape).slice(group.front(), group.size()));
    return input;
  }
  if (auto concat = dyn_cast<tensor::ConcatOp>(op))
    return tensor::ConcatOp::create(tokens.b, concat.getDim(),
                                    llvm::map_to_vector(concat.getInputs(), [&](Value part) {
                                      return tokens.packed(part, layout);
                                    }));
  Operation *twin = tokens.b.clone(*op);
  twin->setOperand(lead->getOperandNumber(), input);
  twin->getResult(0).setType(
      isa<SoftmaxOp, NormalizeOp>(op)
          ? input.getType()
          : RankedTensorType::get(staticShape(shape), elementTypeOf(op->getResult(0))));
  return twin->getResult(0);
}

} // namespace sluice
