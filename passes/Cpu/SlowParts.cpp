#include "Cpu/SlowParts.h"
#include "Ops.h"

using namespace mlir;

namespace sluice {

bool hasSoundPolynomial(StringRef opName) {
  return llvm::is_contained({math::ExpOp::getOperationName(), math::TanhOp::getOperationName(),
                             math::ErfOp::getOperationName()},
                            opName);
}

static bool callsLibm(Operation *op) {
  using namespace math;
  bool isInstruction = isa<AbsFOp, AbsIOp, CeilOp, CopySignOp, FloorOp, FmaOp, IsInfOp, IsNaNOp,
                           RoundEvenOp, RsqrtOp, SqrtOp, TruncOp>(op);
  return isa<MathDialect>(op->getDialect()) && !isInstruction &&
         !(hasSoundPolynomial(op->getName().getStringRef()) && op->getResult(0).getType().isF32());
}

/// Vectors run along the last axis of the result.
static bool readsDownColumns(linalg::GenericOp op) {
  return llvm::any_of(op.getIndexingMapsArray(), [&](AffineMap map) {
    return map.getNumResults() > 1 &&
           llvm::any_of(map.getResults().drop_back(),
                        [&](AffineExpr at) { return at.isFunctionOfDim(op.getNumLoops() - 1); });
  });
}

static std::string slownessOf(Operation *op) {
  if (callsLibm(op))
    return llvm::formatv("{0} in {1}", op->getName().stripDialect(), op->getOperand(0).getType());
  if (auto generic = dyn_cast<linalg::GenericOp>(op); generic && readsDownColumns(generic))
    return "a transpose of the last axis";
  if (auto softmax = dyn_cast<SoftmaxOp>(op))
    return fromEndIfNegative(softmax.getAxis(), rankOf(softmax)) + 1 < rankOf(softmax)
               ? "a softmax across rows"
               : "";
  auto reduce = dyn_cast<ReduceOp>(op);
  if (!reduce)
    return "";
  int64_t rank = rankOf(reduce.getInput());
  if (!isa<FloatType>(elementTypeOf(reduce)) || reduce.getKind() == ReduceKind::Prod)
    return "a product, and a reduction of integers";
  return sortedAxes(reduce.getAxes(), rank) == ArrayRef(rank - 1) ? "" : "a reduction across rows";
}

std::string findSlowPart(func::FuncOp graph) {
  std::string found;
  graph.walk([&](Operation *op) {
    found = slownessOf(op);
    return found.empty() ? WalkResult::advance() : WalkResult::interrupt();
  });
  return found;
}

} // namespace sluice
