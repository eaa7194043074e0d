#include "Passes.h"
#include "Prepare/Destinations.h"
#include "Support/GraphBuilder.h"
#include "Support/GraphShapes.h"
#include "Support/Signature.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;

namespace sluice {
#define GEN_PASS_DEF_SHARESAMPLESPASS
#include "Passes.h.inc"

namespace {

/// With fewer shared columns, a second product costs more than it saves.
constexpr int64_t minSharedColumns = 16;

using Operands = SmallVector<OpOperand *>;

std::optional<Operands> findSampleOperands(linalg::GenericOp op) {
  auto loop = dyn_cast<AffineDimExpr>(op.getIndexingMapsArray().back().getResult(0));
  if (!loop || llvm::any_of(op.getOps<linalg::IndexOp>(), [&](linalg::IndexOp index) {
        return index.getDim() == loop.getPosition();
      }))
    return std::nullopt;
  Operands found;
  for (OpOperand &operand : op->getOpOperands()) {
    AffineMap map = op.getMatchingIndexingMap(&operand);
    if (!map.isFunctionOfDim(loop.getPosition()))
      continue;
    if (map.getResult(0) != loop || map.dropResult(0).isFunctionOfDim(loop.getPosition()))
      return std::nullopt;
    found.push_back(&operand);
  }
  return found;
}

/// A *sample* is a position along the first axis. If the op works on each alone, these are the
/// operands that have samples too.
std::optional<Operands> findSampleOperands(Operation *op) {
  if (op->getNumResults() != 1 || !givesTensor(op) || rankOf(op->getResult(0)) == 0)
    return std::nullopt;
  auto only = [&](unsigned number, bool isPerSample) {
    return isPerSample ? std::optional(Operands{&op->getOpOperand(number)}) : std::nullopt;
  };
  return llvm::TypeSwitch<Operation *, std::optional<Operands>>(op)
      .Case([](linalg::GenericOp generic) { return findSampleOperands(generic); })
      .Case([](tensor::EmptyOp) { return Operands(); })
      .Case([&](tensor::CastOp) { return only(0, true); })
      .Case([&](tensor::CollapseShapeOp own) {
        return only(0, own.getReassociationIndices()[0].size() == 1);
      })
      .Case([&](tensor::ConcatOp own) {
        auto all = llvm::to_vector(llvm::make_pointer_range(op->getOpOperands()));
        return own.getDim() > 0 ? std::optional<Operands>(all) : std::nullopt;
      })
      .Case([&](EmbeddingOp own) { return only(1, rankOf(own.getIds()) > 0); })
      .Case([&](EmbeddingBagOp) { return only(1, op->getNumOperands() == 2); })
      .Case([&](ProductOp own) { return only(0, own.getBatchRank() == 0); })
      .Case([&](ReduceOp own) {
        return only(0, !llvm::is_contained(sortedAxes(own.getAxes(), rankOf(own.getInput())), 0));
      })
      .Case<LayerNormOp, NormalizeOp, RmsNormOp, SoftmaxOp>([&](auto own) {
        return only(0, fromEndIfNegative(own.getAxis(), rankOf(own.getInput())) > 0);
      })
      .Default([](Operation *) { return std::nullopt; });
}

bool isCostly(Operation *op) {
  auto generic = dyn_cast<linalg::GenericOp>(op);
  return generic ? generic.getNumReductionLoops() > 0 : isa<SluiceDialect>(op->getDialect());
}

class Sharer {
public:
  explicit Sharer(func::FuncOp function)
      : function(function), b(function.getLoc(), function.getContext()) {}

  /// Returns false if it has changed nothing.
  bool run() {
    for (auto generic : function.getOps<linalg::GenericOp>())
      if (!generic.getOutputs().front().getDefiningOp<tensor::EmptyOp>())
        dropUnreadDestinations(b, generic, [&](Value tensor) { return graph.shapeOf(tensor); });
    SmallVector<std::pair<Operation *, Operands>> alike;
    SmallVector<ProductOp> products;
    for (Operation &op : function.getOps()) {
      std::optional<Operands> operands = findSampleOperands(&op);
      if (operands && llvm::all_of(*operands, [&](OpOperand *each) {
            return repeated.contains(each->get());
          })) {
        repeated[op.getResult(0)] = {};
        alike.emplace_back(&op, *operands);
      } else if (auto product = dyn_cast<ProductOp>(op); product && sharesColumns(product)) {
        products.push_back(product);
      }
    }
    if (products.empty() && llvm::none_of(llvm::make_first_range(alike), isCostly))
      return false;
    for (auto &[op, operands] : alike)
      computeOnce(op, operands);
    for (ProductOp product : products)
      splitProduct(product);
    for (Operation *op : llvm::make_filter_range(llvm::make_first_range(alike), isCostly))
      broadcast(op->getResult(0));
    return true;
  }

private:
  /// Of a tensor whose samples are all the same.
  struct Repeated {
    Value single;
    Index count;
  };

  void startAt(Operation *op) {
    b.setInsertionPoint(op);
    b.setLoc(op->getLoc());
  }

  void computeOnce(Operation *op, const Operands &operands) {
    startAt(op);
    Value result = op->getResult(0);
    auto type = cast<RankedTensorType>(result.getType());
    SmallVector<int64_t> shape(type.getShape());
    shape[0] = 1;
    type = type.clone(shape);
    if (auto empty = dyn_cast<tensor::EmptyOp>(op)) {
      Value single = tensor::EmptyOp::create(
          b, type, empty.getDynamicSizes().drop_front(empty.getType().isDynamicDim(0) ? 1 : 0));
      repeated[result] = {single, {b, empty.getMixedSizes().front()}};
      return;
    }
    Operation *copy = b.clone(*op);
    for (OpOperand *operand : operands)
      copy->setOperand(operand->getOperandNumber(), repeated.at(operand->get()).single);
    copy->getResult(0).setType(type);
    repeated[result] = {copy->getResult(0), repeated.at(operands.front()->get()).count};
  }

  void broadcast(Value tensor) {
    startAt(tensor.getDefiningOp());
    auto [single, count] = repeated.at(tensor);
    Indices shape = graph.shapeOf(single);
    shape[0] = count;
    tensor.replaceAllUsesWith(
        graph.fit(graph.copy(shape, Read::spread(single, 0)), tensor.getType()));
  }

  static int64_t widthOf(Value part) { return cast<ShapedType>(part.getType()).getShape().back(); }

  bool sharesColumns(ProductOp op) const {
    auto parts = op.getLhs().getDefiningOp<tensor::ConcatOp>();
    if (!parts || op.getBatchRank() > 0 || std::cmp_not_equal(parts.getDim() + 1, rankOf(parts)))
      return false;
    int64_t shared = 0;
    for (Value part : parts.getInputs()) {
      if (ShapedType::isDynamic(widthOf(part)))
        return false;
      shared += repeated.contains(part) ? widthOf(part) : 0;
    }
    return shared >= minSharedColumns;
  }

  /// The shared parts meet their rows of the matrix once, and the others theirs for each sample.
  void splitProduct(ProductOp op) {
    startAt(op);
    int64_t axis = op.getTransposed() ? 1 : 0, start = 0;
    Values parts[2], slices[2];
    for (Value part : op.getLhs().getDefiningOp()->getOperands()) {
      Value single = repeated.lookup(part).single;
      parts[single ? 1 : 0].push_back(single ? single : part);
      slices[single ? 1 : 0].push_back(graph.slice(
          op.getRhs(), axis, std::exchange(start, start + widthOf(part)), widthOf(part)));
    }
    auto multiply = [&](size_t side) -> Value {
      Value rows = b.createOrFold<tensor::ConcatOp>(rankOf(op) - 1, parts[side]);
      Value matrix = b.createOrFold<tensor::ConcatOp>(axis, slices[side]);
      return ProductOp::create(b, rows, matrix, op.getTransposed(), nullptr);
    };
    Value shared = multiply(1), own = multiply(0);
    Value sums =
        graph.map({own, Read::spread(shared, 0)}, [](const Elements &at) { return at[0] + at[1]; });
    op.replaceAllUsesWith(graph.fit(sums, op.getType()));
  }

  func::FuncOp function;
  Emitter b;
  GraphBuilder graph{b};
  DenseMap<Value, Repeated> repeated;
};

struct ShareSamplesPass : impl::ShareSamplesPassBase<ShareSamplesPass> {
  void runOnOperation() override {
    IRRewriter rewriter(&getContext());
    if (Sharer(getOperation()).run())
      (void)runRegionDCE(rewriter, getOperation().getBody());
  }
};

} // namespace
} // namespace sluice
