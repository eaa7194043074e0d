#include "Compose/Decompositions.h"
#include "Compose/HalfTotals.h"
#include "Passes.h"
#include "Rows/RowOpInterface.h"
#include "Support/GraphShapes.h"

#include "mlir/Transforms/GreedyPatternRewriteDriver.h"
#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;

namespace sluice {
#define GEN_PASS_DEF_DECOMPOSEPASS
#include "Passes.h.inc"

namespace {

void dropUnreadDestinations(Emitter &b, GraphShapes &shapes, linalg::GenericOp op) {
  b.setInsertionPoint(op);
  b.setLoc(op.getLoc());
  for (OpOperand &destination : op.getDpsInitsMutable()) {
    // A reduction over nothing gives its initial value, whether or not the body reads it.
    if (op.payloadUsesValueFromOperand(&destination) ||
        !op.getMatchingIndexingMap(&destination).isPermutation())
      continue;
    auto type = cast<RankedTensorType>(destination.get().getType());
    Values sizes;
    for (auto [extent, written] : llvm::zip(shapes.shapeOf(destination.get()), type.getShape()))
      if (ShapedType::isDynamic(written))
        sizes.push_back(extent.toValue(b));
    destination.set(tensor::EmptyOp::create(b, type, sizes));
  }
}

/// A cast before an operand that is read by address would cost a copy.
void readThroughCasts(RowOpInterface op) {
  for (OpOperand &operand : op->getOpOperands())
    while (auto cast = operand.get().getDefiningOp<tensor::CastOp>()) {
      if (op.getRowAccess(operand).reach != Reach::Buffer)
        break;
      operand.set(cast.getSource());
    }
}

struct DecomposePass : impl::DecomposePassBase<DecomposePass> {
  void runOnOperation() override {
    func::FuncOp function = getOperation();
    if (function.isExternal())
      return;
    RewritePatternSet patterns(&getContext());
    populateDecompositions(patterns);
    Emitter b(function.getLoc(), &getContext());
    GraphShapes shapes(b, GraphShapes::Checks::AlreadyEmitted);
    if (failed(applyPatternsGreedily(function, std::move(patterns))))
      return signalPassFailure();
    widenHalfTotals(function);
    if (failed(shapes.resolve(function)))
      return signalPassFailure();
    for (auto generic : function.getOps<linalg::GenericOp>())
      dropUnreadDestinations(b, shapes, generic);
    llvm::for_each(function.getOps<RowOpInterface>(), readThroughCasts);
    IRRewriter rewriter(&getContext());
    (void)runRegionDCE(rewriter, function.getBody());
  }
};

} // namespace
} // namespace sluice
