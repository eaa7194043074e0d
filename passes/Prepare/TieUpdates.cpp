#include "Passes.h"
#include "Support/Signature.h"

#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;

namespace sluice {
#define GEN_PASS_DEF_TIEUPDATESPASS
#include "Passes.h.inc"

namespace {

bool updatesInPlace(Operation *op) { return op->hasTrait<UpdatesInPlace>(); }

/// The uses of `value` and of its casts.
SmallVector<OpOperand *> usesThroughCasts(Value value) {
  SmallVector<OpOperand *> uses;
  for (OpOperand &use : value.getUses()) {
    if (auto cast = dyn_cast<tensor::CastOp>(use.getOwner()))
      uses.append(usesThroughCasts(cast));
    else
      uses.push_back(&use);
  }
  return uses;
}

/// Makes sure that `result` can take the memory of its operand, and returns it uncast.
LogicalResult tie(OpResult result, const Signature &signature) {
  Operation *op = result.getOwner();
  OpOperand &operand = op->getOpOperand(result.getResultNumber());
  auto refuse = [&] {
    return emitError(op->getLoc(), "'")
           << sourceNameOf(operand.get()).value_or("table") << "' is updated in place, so ";
  };
  auto argument = dyn_cast<BlockArgument>(operand.get());
  if (!argument || !signature.isInOut(argument.getArgNumber()))
    return refuse() << "it must be an argument marked {" << Signature::inOutAttrName << "}";
  auto readsAfterWrite = [&](Operation *user) {
    // A scalar is read in the kernel that uses it, which may be an update's.
    return updatesInPlace(user) ||
           (isa<func::ReturnOp, tensor::ExtractOp>(user) && user->getBlock() == op->getBlock());
  };
  for (OpOperand *use : usesThroughCasts(argument))
    if (use != &operand && readsAfterWrite(use->getOwner()))
      return refuse() << "it cannot also be returned, give a scalar, or go into an update twice";
  SmallVector<OpOperand *> uses = usesThroughCasts(result);
  if (uses.size() != 1 || !isa<func::ReturnOp>(uses.front()->getOwner()))
    return refuse() << "its new value must be returned once, and used for nothing else";
  uses.front()->set(result);
  return success();
}

struct TieUpdatesPass : impl::TieUpdatesPassBase<TieUpdatesPass> {
  void runOnOperation() override {
    func::FuncOp function = getOperation();
    if (function.isExternal())
      return;
    Signature signature = Signature::of(function);
    Operation *exit = function.front().getTerminator();
    DenseSet<Value> updated;
    auto updates =
        llvm::filter_to_vector(llvm::make_pointer_range(function.getOps()), updatesInPlace);
    for (Operation *op : updates) {
      for (OpResult result : op->getResults()) {
        if (failed(tie(result, signature)))
          return signalPassFailure();
        updated.insert(op->getOperand(result.getResultNumber()));
      }
    }
    IRRewriter rewriter(&getContext());
    (void)runRegionDCE(rewriter, function.getBody());
    for (Operation *op : updates)
      op->moveBefore(exit);
    function.setType(
        FunctionType::get(&getContext(), function.getArgumentTypes(), exit->getOperandTypes()));
    for (auto [argument, name] : llvm::zip(function.getArguments(), signature.names))
      if (signature.isInOut(argument.getArgNumber()) && !updated.contains(argument)) {
        emitError(argument.getLoc(), "'") << name << "' is marked {" << Signature::inOutAttrName
                                          << "}, but the entry returns no update of it";
        return signalPassFailure();
      }
  }
};

} // namespace
} // namespace sluice
