#include "Cpu/SlowParts.h"
#include "Passes.h"
#include "Llvm/Elementary.h"

#include "mlir/Conversion/MathToLibm/MathToLibm.h"
#include "mlir/Dialect/Arith/Transforms/Passes.h"
#include "mlir/Dialect/Math/Transforms/Passes.h"
#include "mlir/IR/Matchers.h"
#include "mlir/Transforms/DialectConversion.h"
#include "mlir/Transforms/WalkPatternRewriteDriver.h"

using namespace mlir;

namespace sluice {
#define GEN_PASS_DEF_EXPANDMATHPASS
#include "Passes.h.inc"

namespace {

/// LLVM's own form branches on the sign of a scalar, which random data makes slow.
Value expandExtreme(Emitter &b, Operation *op) {
  Real x(b, op->getOperand(0)), y(b, op->getOperand(1));
  bool isMaximum = isa<arith::MaximumFOp>(op);
  Type bits =
      withElementType(x.type(), b.getIntegerType(bitWidthOf(getElementTypeOrSelf(x.type()))));
  auto pick = [&](Real first, Real second) -> Value {
    return arith::BitcastOp::create(
        b, bits, select(isMaximum ? first > second : first < second, first, second));
  };
  // The two differ only for zeros of both signs, and for NaN.
  Value one = pick(x, y), other = pick(y, x);
  Value both = isMaximum ? arith::AndIOp::create(b, one, other).getResult()
                         : arith::OrIOp::create(b, one, other).getResult();
  Condition hasNan(b, arith::CmpFOp::create(b, arith::CmpFPredicate::UNO, x, y).getResult());
  return select(hasNan, std::numeric_limits<double>::quiet_NaN(),
                Real(b, arith::BitcastOp::create(b, x.type(), both)));
}

/// Null for an op that is left to upstream.
Value expand(Emitter &b, Operation *op) {
  Type type = getElementTypeOrSelf(op->getResult(0));
  // A GPU has instructions and libdevice, which needs no vectors to be fast.
  if (!isa<Float32Type, Float64Type>(type) ||
      (op->getParentOfType<gpu::GPUModuleOp>() && !isa<math::ExpOp>(op)))
    return nullptr;
  if (isa<arith::MaximumFOp, arith::MinimumFOp>(op) &&
      !matchPattern(op->getOperand(1), m_Constant()))
    return expandExtreme(b, op);
  return type.isF32() && isElementary(op->getName().getStringRef()) ? expandElementary(b, op)
                                                                    : Value();
}

struct ExpandMathPass : impl::ExpandMathPassBase<ExpandMathPass> {
  void runOnOperation() override {
    getOperation().walk([](Operation *op) {
      Emitter b(op->getLoc(), op);
      if (Value expanded = op->getNumResults() == 1 ? expand(b, op) : nullptr) {
        op->getResult(0).replaceAllUsesWith(expanded);
        op->erase();
      }
    });
    RewritePatternSet expansions(&getContext());
    arith::populateCeilFloorDivExpandOpsPatterns(expansions);
    populateMathPolynomialApproximationPatterns(expansions, hasSoundPolynomial);
    walkAndApplyPatterns(getOperation(), std::move(expansions));

    // The ops below become calls to libm, since LLVM's forms of them lose accuracy or are missing.
    // It has instructions or intrinsics for all others.
    ConversionTarget target(getContext());
    target.markUnknownOpDynamicallyLegal([](Operation *) { return true; });
    target.addLegalOp<gpu::GPUModuleOp>();
    target.markOpRecursivelyLegal<gpu::GPUModuleOp>();
    target.addIllegalOp<math::AcoshOp, math::AsinhOp, math::AtanhOp, math::CbrtOp, math::ErfOp,
                        math::ErfcOp, math::ExpM1Op, math::Log1pOp>();
    RewritePatternSet calls(&getContext());
    populateMathToLibmConversionPatterns(calls);
    if (failed(applyPartialConversion(getOperation(), target, std::move(calls))))
      signalPassFailure();
  }
};

} // namespace
} // namespace sluice
