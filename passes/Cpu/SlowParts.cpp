#include "Cpu/SlowParts.h"
#include "Llvm/Elementary.h"

using namespace mlir;

namespace sluice {

bool hasSoundPolynomial(StringRef opName) {
  return llvm::is_contained({math::TanhOp::getOperationName(), math::ErfOp::getOperationName()},
                            opName);
}

static bool callsLibm(Operation *op) {
  using namespace math;
  bool isInstruction = isa<AbsFOp, AbsIOp, CeilOp, CopySignOp, FloorOp, FmaOp, IsInfOp, IsNaNOp,
                           RoundEvenOp, RsqrtOp, SqrtOp, TruncOp>(op);
  StringRef name = op->getName().getStringRef();
  return isa<MathDialect>(op->getDialect()) && !isInstruction &&
         !((hasSoundPolynomial(name) || isElementary(name)) && op->getResult(0).getType().isF32());
}

static std::string slownessOf(Operation *op) {
  if (callsLibm(op))
    return llvm::formatv("{0} in {1}", op->getName().stripDialect(), op->getOperand(0).getType());
  auto reduce = dyn_cast<ReduceOp>(op);
  if (reduce && reduce.getKind() == ReduceKind::Prod)
    return "a product of elements";
  return "";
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
