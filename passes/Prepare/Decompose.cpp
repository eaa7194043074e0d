#include "Compose/Decompositions.h"
#include "Compose/HalfTotals.h"
#include "Compose/Reductions.h"
#include "Passes.h"
#include "Prepare/Destinations.h"
#include "Rows/RowOpInterface.h"
#include "Rows/StagedReduction.h"
#include "Rows/Transposition.h"
#include "Support/GraphShapes.h"

#include "mlir/Transforms/GreedyPatternRewriteDriver.h"
#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;

namespace sluice {
#define GEN_PASS_DEF_DECOMPOSEPASS
#include "Passes.h.inc"

namespace {

/// A cast before an operand that is read by address would cost a copy.
void readThroughCasts(RowOpInterface op) {
  for (OpOperand &operand : op->getOpOperands())
    while (auto cast = operand.get().getDefiningOp<tensor::CastOp>()) {
      if (op.getRowAccess(operand).reach != Reach::Buffer)
        break;
      operand.set(cast.getSource());
    }
}

/// A sort that finds each row's run gives all that a plain one does.
void shareSorts(func::FuncOp function, GraphShapes &shapes) {
  for (auto byRow : llvm::to_vector(function.getOps<SortIdsOp>()))
    for (Operation *user : llvm::to_vector(byRow.getIds().getUsers())) {
      auto plain = dyn_cast<SortIdsOp>(user);
      if (!plain || plain.getByRow() || !byRow.getByRow() ||
          !shapes.indexOf(plain.getHeight()).sameAs(shapes.indexOf(byRow.getHeight())))
        continue;
      if (plain->isBeforeInBlock(byRow)) {
        byRow->moveBefore(plain);
        byRow.getHeightMutable().assign(plain.getHeight());
      }
      for (auto [own, shared] : llvm::zip(plain.getResults(), byRow.getResults()))
        own.replaceAllUsesWith(shared);
    }
}

/// With fewer positions to share out, and more elements at each, a sum across rows needs its chunks
/// to keep the threads busy.
constexpr int64_t minSpreadPositions = 16, maxUnsharedElements = 64 << 10;

std::optional<int64_t> countIfKnown(ArrayRef<Index> extents) {
  return ShapedType::isStaticShape(staticShape(extents)) ? saturatingProduct(extents).constant()
                                                         : std::nullopt;
}

bool hasCpuForm(Operation *op, GraphShapes &shapes) {
  if (auto generic = dyn_cast<linalg::GenericOp>(op))
    return suitsTiles(generic, shapes);
  auto total = dyn_cast<TotalOp>(op);
  if (!total || total.getAxes().back() == rowRankOf(total))
    return false;
  Indices batch = shapes.shapeOf(total);
  batch.pop_back();
  if (batch.size() == total.getAxes().size())
    return false;
  std::optional<int64_t> positions = countIfKnown(batch),
                         elements = countIfKnown(shapes.shapeOf(total.getInputs()[0]));
  return !positions || positions >= minSpreadPositions ||
         (elements && elements <= *positions * maxUnsharedElements);
}

bool hasGpuForm(Operation *op, GraphShapes &shapes) {
  if (auto generic = dyn_cast<linalg::GenericOp>(op))
    return suitsTiles(generic, shapes) || suitsStaging(generic, shapes);
  return isa<AttentionGradOp, AttentionOp, GroupNormGradOp, GroupNormOp, InstanceNormOp, NormGradOp,
             ProductOp, SortIdsOp, TotalOp>(op);
}

struct DecomposePass : impl::DecomposePassBase<DecomposePass> {
  using Base::Base;

  void runOnOperation() override {
    func::FuncOp function = getOperation();
    if (function.isExternal())
      return;
    RewritePatternSet patterns(&getContext());
    populateDecompositions(patterns);
    if (tiles)
      populateRowJoins(patterns);
    Emitter b(function.getLoc(), &getContext());
    GraphShapes shapes(b, GraphShapes::Checks::AlreadyEmitted);
    if (failed(applyPatternsGreedily(function, std::move(patterns))))
      return signalPassFailure();
    widenHalfTotals(function);
    if (failed(shapes.resolve(function)))
      return signalPassFailure();
    shareSorts(function, shapes);
    for (Operation &op : function.getOps())
      if (tiles && hasCpuForm(&op, shapes))
        op.setAttr(tiledAttrName, b.getUnitAttr());
      else if (gpu && hasGpuForm(&op, shapes))
        op.setAttr(forGpuAttrName, b.getUnitAttr());
    for (auto generic : function.getOps<linalg::GenericOp>())
      dropUnreadDestinations(b, generic, [&](Value tensor) { return shapes.shapeOf(tensor); });
    llvm::for_each(function.getOps<RowOpInterface>(), readThroughCasts);
    IRRewriter rewriter(&getContext());
    (void)runRegionDCE(rewriter, function.getBody());
  }
};

} // namespace
} // namespace sluice
