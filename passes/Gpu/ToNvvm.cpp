#include "Passes.h"

#include "mlir/Conversion/GPUToNVVM/GPUToNVVMPass.h"
#include "mlir/Conversion/LLVMCommon/TypeConverter.h"
#include "mlir/Transforms/DialectConversion.h"

using namespace mlir;

namespace sluice {
#define GEN_PASS_DEF_GPUTONVVMPASS
#include "Passes.h.inc"

namespace {

/// True for math ops that need no library. Upstream would call libdevice even for these, and so
/// need the CUDA toolkit for every norm.
bool hasExactInstruction(Operation *op) {
  return isa<math::AbsFOp, math::AbsIOp, math::CeilOp, math::CopySignOp, math::CountLeadingZerosOp,
             math::CountTrailingZerosOp, math::CtPopOp, math::FloorOp, math::FmaOp,
             math::IsFiniteOp, math::IsInfOp, math::IsNaNOp, math::RoundEvenOp, math::RoundOp,
             math::RsqrtOp, math::SqrtOp, math::TruncOp>(op);
}

struct GpuToNvvmPass : impl::GpuToNvvmPassBase<GpuToNvvmPass> {
  void runOnOperation() override {
    // Upstream's pattern for this takes no vectors, and needs local memory.
    getOperation().walk([](math::SincosOp op) {
      ImplicitLocOpBuilder b(op.getLoc(), op);
      op.getSin().replaceAllUsesWith(math::SinOp::create(b, op.getOperand()));
      op.getCos().replaceAllUsesWith(math::CosOp::create(b, op.getOperand()));
      op.erase();
    });
    ConversionTarget target(getContext());
    target.markUnknownOpDynamicallyLegal([](Operation *) { return true; });
    target.addIllegalDialect<gpu::GPUDialect>();
    target.addLegalOp<gpu::GPUModuleOp>();
    target.addDynamicallyLegalDialect<math::MathDialect>(hasExactInstruction);
    // LLVM's expansion is not exact.
    target.addIllegalOp<arith::RemFOp>();

    LLVMTypeConverter converter(&getContext());
    RewritePatternSet patterns(&getContext());
    populateGpuToNVVMConversionPatterns(converter, patterns);
    if (failed(applyPartialConversion(getOperation(), target, std::move(patterns))))
      signalPassFailure();
  }
};

} // namespace
} // namespace sluice
