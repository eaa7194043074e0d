#include "Passes.h"
#include "Prepare/Formula.h"
#include "Prepare/Raise.h"
#include "Products/Contraction.h"
#include "Support/Declined.h"
#include "Support/GraphShapes.h"

using namespace mlir;

namespace sluice {
#define GEN_PASS_DEF_FINDREDUCTIONSPASS
#include "Passes.h.inc"

namespace {

std::optional<ReduceKind> kindOf(Operation *step, std::optional<double> initial) {
  if (isa<arith::AddFOp>(step) && initial == 0.0)
    return ReduceKind::Sum;
  if (isa<arith::MaximumFOp>(step) && initial == -infinity)
    return ReduceKind::Max;
  if (isa<arith::MinimumFOp>(step) && initial == infinity)
    return ReduceKind::Min;
  return std::nullopt;
}

/// The term at each position of the loops, as a tensor. Null if it is better not made one.
Value buildTerms(GraphBuilder &graph, linalg::GenericOp op, Operation *step, Value term) {
  Block &body = *op.getBody();
  if (auto read = dyn_cast<BlockArgument>(term); read && read.getOwner() == &body)
    if (OpOperand *input = op.getMatchingOpOperand(read);
        op.getMatchingIndexingMap(input).isIdentity())
      return input->get();
  // Inside a reduction halves are not rounded, and as a tensor they would be.
  if (accumulationType(term.getType()) != term.getType() ||
      !llvm::all_of(op->getOperands(), isTensor) ||
      llvm::any_of(body.without_terminator(),
                   [](Operation &each) { return !OpTrait::hasElementwiseMappableTraits(&each); }))
    return nullptr;
  // Unless one input spans all the loops, there could be far more terms than elements.
  SmallVector<Read> reads;
  Indices loops;
  for (OpOperand *input : op.getDpsInputOperands()) {
    AffineMap map = op.getMatchingIndexingMap(input);
    reads.emplace_back(input->get(), map.getResults());
    if (map.isIdentity())
      loops = graph.shapeOf(input->get());
  }
  if (loops.empty())
    return nullptr;
  return graph.map(loops, reads, [&](const Elements &at) {
    IRMapping copies;
    for (size_t number = 0; number < reads.size(); ++number)
      copies.map(body.getArgument(number), at.value(number));
    for (Operation &each : llvm::make_range(body.begin(), step->getIterator()))
      graph.b.clone(each, copies);
    return copies.lookupOrDefault(term);
  });
}

Value raiseReduction(GraphBuilder &graph, linalg::GenericOp op) {
  AffineMap map = op.getIndexingMapsArray().back();
  Value total = op.getRegionOutputArgs().front();
  Operation *step = op.getBody()->getTerminator()->getOperand(0).getDefiningOp();
  if (map.isPermutation() || !total.hasOneUse() || *total.user_begin() != step ||
      Contraction::of(op))
    return nullptr;
  std::optional<ReduceKind> kind = kindOf(step, Formula::ofBody(op).operand(total).asNumber());
  Value terms =
      kind ? buildTerms(graph, op, step, step->getOperand(step->getOperand(0) == total)) : nullptr;
  if (!terms) {
    logDeclined(op, "find-reduction",
                kind ? "its terms are not elementwise arithmetic on one whole tensor"
                     : "it is not a sum from 0, or a maximum or minimum from an infinity");
    return nullptr;
  }
  Axes reduced, places;
  for (unsigned loop = 0; loop < op.getNumLoops(); ++loop)
    if (std::optional<unsigned> place = map.getResultPosition(graph.b.getAffineDimExpr(loop)))
      places.push_back(*place);
    else
      reduced.push_back(loop);
  Value result = ReduceOp::create(graph.b, *kind, terms, graph.b.getDenseI64ArrayAttr(reduced),
                                  /*keepdim=*/false, /*may_be_empty=*/true);
  return llvm::is_sorted(places)
             ? result
             : graph.copy(graph.shapeOf(op.getOutputs().front()), {result, places});
}

struct FindReductionsPass : impl::FindReductionsPassBase<FindReductionsPass> {
  void runOnOperation() override { raiseGenerics(getOperation(), raiseReduction); }
};

} // namespace
} // namespace sluice
