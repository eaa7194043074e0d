#include "Passes.h"
#include "Llvm/Checks.h"
#include "Llvm/Frame.h"

#include <map>

using namespace mlir;

namespace sluice {
#define GEN_PASS_DEF_LOWERCHECKSPASS
#include "Passes.h.inc"

namespace {

void lowerCheck(RequireOp op, int64_t number) {
  branchOnFailure(op, [&](Emitter &b) {
    Words shown(b, op->getParentOfType<func::FuncOp>().getArgument(1));
    for (auto [slot, value] : llvm::enumerate(op.getValues()))
      shown.storeScalar(static_cast<int64_t>(slot), value);
    Value chosen = (choiceOf(b, op) + number).toValue(b);
    func::ReturnOp::create(b, b.createOrFold<arith::IndexCastOp>(b.getI32Type(), chosen));
  });
}

struct LowerChecksPass : impl::LowerChecksPassBase<LowerChecksPass> {
  void runOnOperation() override {
    SmallVector<RequireOp> checks;
    getOperation().walk([&](RequireOp op) { checks.push_back(op); });
    SmallVector<Attribute> messages;
    std::map<std::vector<std::string>, int64_t> numbers;
    // From the back, so that each split moves only the ops up to the next check.
    for (RequireOp op : llvm::reverse(checks)) {
      auto function = dyn_cast<func::FuncOp>(op->getParentOp());
      if (!function || function.getNumArguments() < 2) {
        op.emitOpError("must be outlined and free of 'scf' before it is lowered");
        return signalPassFailure();
      }
      auto [number, isNew] = numbers.try_emplace(messagesOf(op), messages.size() + 1);
      if (isNew)
        for (const std::string &message : number->first)
          messages.push_back(StringAttr::get(&getContext(), message));
      lowerCheck(op, number->second);
    }
    getOperation()->setAttr(checksAttrName, ArrayAttr::get(&getContext(), messages));
  }
};

} // namespace
} // namespace sluice
