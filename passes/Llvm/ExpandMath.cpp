#include "Cpu/SlowParts.h"
#include "Passes.h"
#include "Llvm/Elementary.h"

#include "mlir/Conversion/MathToLibm/MathToLibm.h"
#include "mlir/Dialect/Arith/Transforms/Passes.h"
#include "mlir/Dialect/Math/Transforms/Passes.h"
#include "mlir/Transforms/DialectConversion.h"
#include "mlir/Transforms/WalkPatternRewriteDriver.h"

using namespace mlir;

namespace sluice {
#define GEN_PASS_DEF_EXPANDMATHPASS
#include "Passes.h.inc"

namespace {

struct ExpandMathPass : impl::ExpandMathPassBase<ExpandMathPass> {
  void runOnOperation() override {
    // A GPU has libdevice, which needs no vectors to be fast.
    getOperation().walk([](Operation *op) {
      if (!isElementary(op->getName().getStringRef()) || !getElementTypeOrSelf(op->getResult(0)).isF32() ||
          (op->getParentOfType<gpu::GPUModuleOp>() && !isa<math::ExpOp>(op)))
        return;
      Emitter b(op->getLoc(), op);
      op->getResult(0).replaceAllUsesWith(expandElementary(b, op));
      op->erase();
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
