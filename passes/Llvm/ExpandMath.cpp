#include "Cpu/SlowParts.h"
#include "Passes.h"
#include "Llvm/Elementary.h"

#include "mlir/Conversion/MathToLibm/MathToLibm.h"
#include "mlir/Dialect/Arith/Transforms/Passes.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Math/Transforms/Passes.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/Matchers.h"
#include "mlir/Transforms/DialectConversion.h"
#include "mlir/Transforms/WalkPatternRewriteDriver.h"

#include <numbers>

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

/// The hardware's power of two, times a correction for the rounding of its argument.
Value expandGpuExp(Emitter &b, Value operand) {
  if (auto type = dyn_cast<VectorType>(operand.getType())) {
    Values elements;
    for (int64_t lane = 0; lane < type.getNumElements(); ++lane)
      elements.push_back(expandGpuExp(b, vector::ExtractOp::create(b, operand, lane)));
    return vector::FromElementsOp::create(b, type, elements);
  }
  constexpr double high = std::numbers::ln2_v<float>, low = std::numbers::ln2 - high;
  Real x(b, operand), exponent = x * std::numbers::log2e;
  Value power = LLVM::CallIntrinsicOp::create(
                    b, x.type(), b.getStringAttr("llvm.nvvm.ex2.approx.ftz"), ValueRange{exponent})
                    .getResult(0);
  Real rest = fma(exponent, -high, x), correction = rest + fma(exponent, -low, 1);
  // Far out of range it is negative or NaN, and the power is 0 or infinite as it should be.
  return Real(b, power) *
         Real(b, arith::MaxNumFOp::create(b, correction, emitFloat(b, x.type(), 0.5)));
}

/// Null for an op that is left to upstream.
Value expand(Emitter &b, Operation *op) {
  Type type = getElementTypeOrSelf(op->getResult(0));
  if (!isa<Float32Type, Float64Type>(type))
    return nullptr;
  // A GPU has instructions and libdevice, which needs no vectors to be fast.
  if (op->getParentOfType<gpu::GPUModuleOp>())
    return type.isF32() && isa<math::ExpOp>(op) ? expandGpuExp(b, op->getOperand(0)) : nullptr;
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
