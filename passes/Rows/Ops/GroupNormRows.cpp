#include "Rows/Ops/GroupNorm.h"
#include "Rows/RowLowering.h"

using namespace mlir;

namespace sluice {
namespace {

template <typename Op>
struct GroupNormLowering : RowLowering<GroupNormLowering<Op>, Op> {
  using Base = RowLowering<GroupNormLowering<Op>, Op>;
  using Base::Base, Base::op;

  static RowCost cost(Op) { return RowCost::Leads; }
  static RowAccess access(Op, OpOperand &) { return {Reach::Repeated}; }

  void emitKernels(KernelBuilder &kernels) {
    groupnorm::Norm norm{.input = op.getInput(),
                         .scale = op.getScale(),
                         .groups = op.getGroups(),
                         .eps = op.getEps(),
                         .channelsLast = op.getChannelsLast(),
                         .sides = op->getResults().drop_front(),
                         .resultType = elementTypeOf(op.getResult()),
                         .isForGpu = op->hasAttr(forGpuAttrName)};
    if constexpr (std::is_same_v<Op, GroupNormGradOp>) {
      norm.grad = op.getGrad();
    } else {
      norm.bias = op.getBias();
      norm.givesVariance = op.getVariance();
    }
    groupnorm::GroupNormEmitter(kernels, norm).emit();
  }
};

} // namespace

void registerGroupNormRows(DialectRegistry &registry) {
  attachRowLowerings<SluiceDialect, GroupNormLowering<GroupNormOp>,
                     GroupNormLowering<InstanceNormOp>, GroupNormLowering<GroupNormGradOp>>(
      registry);
}

} // namespace sluice
