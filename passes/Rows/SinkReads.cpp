// Moves loads of tensor elements, and the scalar code that depends on them, into each kernel that
// uses them. The code outside kernels can then compute all shapes without any tensor's data.
//
//     before:  s = load t[0];  k = s * 2;  kernel { ... k ... }
//     after:   kernel { s = load t[0];  k = s * 2;  ... k ... }
#include "Passes.h"

#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;

namespace sluice {
#define GEN_PASS_DEF_SINKREADSPASS
#include "Passes.h.inc"

namespace {

/// True if `use` decides how large something is, which must be known before any kernel runs.
bool isSize(OpOperand &use) {
  return isa<KernelOp, OutputOp, PickOp, memref::AllocOp, memref::AllocaOp, scf::ForallOp>(
             use.getOwner()) &&
         !(isa<PickOp>(use.getOwner()) && use.getOperandNumber() == 0);
}

struct SinkReadsPass : impl::SinkReadsPassBase<SinkReadsPass> {
  void runOnOperation() override {
    // The loads outside kernels, and the ops outside kernels that depend on them, in order.
    SetVector<Operation *> readers;
    for (Operation &op : getOperation().getOps()) {
      bool reads = isa<memref::LoadOp>(op) || llvm::any_of(op.getOperands(), [&](Value operand) {
                     return readers.contains(operand.getDefiningOp());
                   });
      if (!reads)
        continue;
      if (isa<RequireOp>(op) || llvm::any_of(op.getUses(), isSize)) {
        emitError(op.getLoc(), "a size, an index or a division depends on the data of a tensor; "
                               "pass it as a scalar argument");
        return signalPassFailure();
      }
      readers.insert(&op);
    }
    for (Operation *reader : llvm::reverse(readers)) {
      DenseMap<Operation *, Operation *> copies;
      for (OpOperand &use : llvm::make_early_inc_range(reader->getUses())) {
        auto kernel = use.getOwner()->getParentOfType<KernelOp>();
        Operation *&copy = copies[kernel];
        if (!copy)
          copy = OpBuilder::atBlockBegin(kernel.getBody()).clone(*reader);
        use.set(copy->getResult(cast<OpResult>(use.get()).getResultNumber()));
      }
      reader->erase();
    }
  }
};

} // namespace
} // namespace sluice
