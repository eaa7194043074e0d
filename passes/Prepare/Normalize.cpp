#include "Passes.h"
#include "Support/GraphBuilder.h"
#include "Support/Retype.h"

#include "mlir/Conversion/AffineToStandard/AffineToStandard.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Linalg/Transforms/Transforms.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"
#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;

namespace sluice {
#define GEN_PASS_DEF_NORMALIZEPASS
#include "Passes.h.inc"

namespace {

/// A `linalg.generic` that writes every element of `destination`. Its body is left empty.
linalg::GenericOp createMap(PatternRewriter &rewriter, Location loc, ValueRange inputs,
                            Value destination) {
  int64_t rank = rankOf(destination);
  return linalg::GenericOp::create(
      rewriter, loc, destination.getType(), inputs, destination,
      SmallVector<AffineMap>(inputs.size() + 1, rewriter.getMultiDimIdentityMap(rank)),
      SmallVector<utils::IteratorType>(rank, utils::IteratorType::parallel),
      [](OpBuilder &, Location, ValueRange) {});
}

LogicalResult rewriteSplat(tensor::SplatOp op, PatternRewriter &rewriter) {
  Value empty = tensor::EmptyOp::create(rewriter, op.getLoc(), op.getType(), op.getDynamicSizes());
  rewriter.replaceOpWithNewOp<linalg::FillOp>(op, op.getInput(), empty);
  return success();
}

LogicalResult rewriteGenerate(tensor::GenerateOp op, PatternRewriter &rewriter) {
  Location loc = op.getLoc();
  Value empty = tensor::EmptyOp::create(rewriter, loc, op.getType(), op.getDynamicExtents());
  linalg::GenericOp generic = createMap(rewriter, loc, {}, empty);
  rewriter.setInsertionPointToStart(generic.getBody());
  Values position;
  for (int64_t axis = 0; axis < rankOf(op); ++axis)
    position.push_back(linalg::IndexOp::create(rewriter, loc, axis));
  Operation *yield = op.getBody().front().getTerminator();
  rewriter.mergeBlocks(&op.getBody().front(), generic.getBody(), position);
  rewriter.setInsertionPoint(yield);
  rewriter.replaceOpWithNewOp<linalg::YieldOp>(yield, yield->getOperands());
  rewriter.replaceOp(op, generic);
  return success();
}

LogicalResult rewriteMap(linalg::MapOp op, PatternRewriter &rewriter) {
  linalg::GenericOp generic = createMap(rewriter, op.getLoc(), op.getInputs(), op.getInit());
  rewriter.mergeBlocks(
      op.getBody(), generic.getBody(),
      generic.getBody()->getArguments().take_front(op.getBody()->getNumArguments()));
  rewriter.replaceOp(op, generic);
  return success();
}

LogicalResult rewriteBitcast(tensor::BitcastOp op, PatternRewriter &rewriter) {
  Value source = op.getSource();
  Type type = cast<ShapedType>(source.getType()).clone(elementTypeOf(op));
  Value bits = rewriter.createOrFold<arith::BitcastOp>(op.getLoc(), type, source);
  rewriter.replaceOp(op, rewriter.createOrFold<tensor::CastOp>(op.getLoc(), op.getType(), bits));
  return success();
}

LogicalResult rewritePad(tensor::PadOp op, PatternRewriter &rewriter) {
  Value fill = op.getConstantPaddingValue();
  if (!fill || fill.getType().isIndex())
    return rewriter.notifyMatchFailure(op, "upstream's decomposition handles it");
  if (op.getRegion().isAncestor(fill.getParentRegion()))
    fill = rewriter.clone(*fill.getDefiningOp())->getResult(0);
  rewriter.replaceOpWithNewOp<PadOp>(op, op.getType(), PadMode::Constant, op.getSource(),
                                     op.getMixedLowPad(), op.getMixedHighPad(), fill);
  return success();
}

LogicalResult rewriteInsert(tensor::InsertOp op, PatternRewriter &rewriter) {
  Value element = tensor::FromElementsOp::create(
      rewriter, op.getLoc(), RankedTensorType::get({}, elementTypeOf(op)), op.getScalar());
  SmallVector<OpFoldResult> ones(rankOf(op), rewriter.getIndexAttr(1));
  SmallVector<OpFoldResult> offsets(op.getIndices().begin(), op.getIndices().end());
  rewriter.replaceOpWithNewOp<tensor::InsertSliceOp>(op, element, op.getDest(), offsets, ones,
                                                     ones);
  return success();
}

/// Flattens, then splits. The two merge later if the reshape only joins or only splits axes.
LogicalResult rewriteReshape(tensor::ReshapeOp op, PatternRewriter &rewriter) {
  Emitter b(op.getLoc(), rewriter);
  auto oneGroup = [](int64_t rank) {
    return SmallVector<ReassociationIndices>(rank ? 1 : 0,
                                             llvm::to_vector<2>(llvm::seq<int64_t>(rank)));
  };
  auto type = cast<RankedTensorType>(op.getType());
  SmallVector<OpFoldResult> sizes;
  for (auto [axis, extent] : llvm::enumerate(type.getShape())) {
    Value position = Index(static_cast<int64_t>(axis)).toValue(b);
    sizes.push_back(
        ShapedType::isStatic(extent)
            ? OpFoldResult(b.getIndexAttr(extent))
            : integerToIndex(b, b.createOrFold<tensor::ExtractOp>(op.getShape(), position))
                  .toValue(b));
  }
  Value flat = op.getSource();
  if (rankOf(flat) == 0)
    flat = tensor::ExpandShapeOp::create(b, type.clone({1}), flat, oneGroup(0));
  else if (rankOf(flat) > 1)
    flat = tensor::CollapseShapeOp::create(b, flat, oneGroup(rankOf(flat)));
  int64_t count = type.hasStaticShape() ? type.getNumElements() : ShapedType::kDynamic;
  if (flat.getType() != type.clone({count}))
    flat = tensor::CastOp::create(b, type.clone({count}), flat);
  if (type.getRank() == 0)
    flat = tensor::CollapseShapeOp::create(b, type, flat, oneGroup(0));
  else if (type.getRank() > 1)
    flat = tensor::ExpandShapeOp::create(b, type, flat, oneGroup(type.getRank()), sizes);
  rewriter.replaceOp(op, flat);
  return success();
}

LogicalResult rewriteIsSameShape(IsSameShapeOp op, PatternRewriter &rewriter) {
  Emitter b(op.getLoc(), rewriter);
  Condition same = rankOf(op.getLhs()) == rankOf(op.getRhs());
  for (auto [lhs, rhs] : llvm::zip(tensor::getMixedSizes(b, b.getLoc(), op.getLhs()),
                                   tensor::getMixedSizes(b, b.getLoc(), op.getRhs())))
    same = same & equal({b, lhs}, {b, rhs});
  rewriter.replaceOp(op, same.toValue(b));
  return success();
}

LogicalResult rewriteSoftmax(linalg::SoftmaxOp op, PatternRewriter &rewriter) {
  FailureOr<SmallVector<Value>> results = op.decomposeOperation(rewriter);
  if (succeeded(results))
    rewriter.replaceOp(op, *results);
  return results;
}

LogicalResult rewriteAssert(cf::AssertOp op, PatternRewriter &rewriter) {
  Emitter b(op.getLoc(), rewriter);
  // In a check's message, braces stand for values.
  std::string message = op.getMsg().str();
  llvm::replace(message, '{', '(');
  llvm::replace(message, '}', ')');
  emitRequire(b, {b, op.getArg()}, message);
  rewriter.eraseOp(op);
  return success();
}

/// True if the value has no effect but on the result of this number.
bool feedsOnly(Value value, unsigned result) {
  SetVector<Value> reached(llvm::from_range, ValueRange(value));
  for (size_t next = 0; next < reached.size(); ++next)
    for (OpOperand &use : reached[next].getUses()) {
      Operation *user = use.getOwner();
      if (isa<linalg::YieldOp>(user) ? use.getOperandNumber() != result
                                     : !OpTrait::hasElementwiseMappableTraits(user))
        return false;
      reached.insert_range(user->getResults());
    }
  return true;
}

/// Such as the position of a maximum, which torch-mlir finds along with it.
LogicalResult dropUnusedResults(linalg::GenericOp op, PatternRewriter &rewriter) {
  if (op->use_empty() || llvm::none_of(op.getResults(), std::mem_fn(&Value::use_empty)))
    return failure();
  // Upstream drops a total only if the body passes it on unchanged.
  Operation *yield = op.getBody()->getTerminator();
  for (auto [number, total] : llvm::enumerate(op.getRegionOutputArgs()))
    if (op.getResult(number).use_empty() && !total.use_empty() && feedsOnly(total, number))
      yield->setOperand(number, total);
  bool hasChanged = succeeded(runRegionDCE(rewriter, op.getRegion()));
  FailureOr<linalg::GenericOp> rest =
      linalg::deduplicateOperandsAndRemoveDeadResults(rewriter, op, /*removeOutputs=*/true);
  return success(hasChanged || (succeeded(rest) && *rest != op));
}

/// A result with axes of extent 1 that no loop follows is computed without them.
LogicalResult dropFixedAxes(linalg::GenericOp op, PatternRewriter &rewriter) {
  SmallVector<AffineMap> maps = op.getIndexingMapsArray();
  MutableArrayRef<AffineMap> ofResults = MutableArrayRef(maps).take_back(op.getNumResults());
  if (ofResults.empty() || !llvm::all_equal(ofResults))
    return failure();
  Axes fixed, kept, places;
  for (auto [axis, position] : llvm::enumerate(ofResults[0].getResults())) {
    bool isFixed = position == 0 && llvm::all_of(op.getResultTypes(), [&, at = axis](Type type) {
                     return cast<ShapedType>(type).getDimSize(at) == 1;
                   });
    places.push_back(isFixed ? -1 : std::ssize(kept));
    (isFixed ? fixed : kept).push_back(static_cast<int64_t>(axis));
  }
  if (fixed.empty())
    return failure();
  Emitter b(op.getLoc(), rewriter);
  GraphBuilder graph(b);
  Values destinations;
  for (auto [whole, map] : llvm::zip(op.getOutputs(), ofResults)) {
    Indices shape = graph.shapeOf(whole);
    destinations.push_back(graph.copy(
        llvm::map_to_vector(kept, [&](int64_t axis) { return shape[axis]; }), {whole, places}));
    map = map.dropResults(fixed);
  }
  auto narrow = linalg::GenericOp::create(b, ValueRange(destinations).getTypes(), op.getInputs(),
                                          destinations, maps, op.getIteratorTypesArray());
  rewriter.inlineRegionBefore(op.getRegion(), narrow.getRegion(), narrow.getRegion().end());
  Values results = narrow.getResults();
  for (auto [result, type] : llvm::zip(results, op.getResultTypes())) {
    for (int64_t axis : fixed)
      result = graph.join(result, axis, axis);
    result = graph.fit(result, type);
  }
  rewriter.replaceOp(op, results);
  return success();
}

struct NormalizePass : impl::NormalizePassBase<NormalizePass> {
  void runOnOperation() override {
    getOperation().walk([](SignedOperandsOpInterface op) { op.recordSigns(); });
    retypeElements(getOperation(), withoutSign);
    RewritePatternSet patterns(&getContext());
    populateAffineToStdConversionPatterns(patterns);
    linalg::populateElementwiseToLinalgConversionPatterns(patterns);
    linalg::populateLinalgNamedOpsGeneralizationPatterns(patterns);
    linalg::populateDecomposePadPatterns(patterns);
    patterns.add(rewritePad, /*benefit=*/2);
    patterns.add(rewriteAssert).add(dropUnusedResults).add(dropFixedAxes);
    patterns.add(rewriteBitcast).add(rewriteGenerate).add(rewriteInsert).add(rewriteMap);
    patterns.add(rewriteIsSameShape).add(rewriteReshape).add(rewriteSoftmax).add(rewriteSplat);
    // Folding waits until the shapes are checked.
    if (failed(applyPatternsGreedily(getOperation(), std::move(patterns),
                                     GreedyRewriteConfig().enableFolding(false))))
      signalPassFailure();
  }
};

} // namespace
} // namespace sluice
