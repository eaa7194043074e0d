#include "Passes.h"
#include "Llvm/Frame.h"

#include "llvm/Support/Path.h"

using namespace mlir;

namespace sluice {
#define GEN_PASS_DEF_LOWERCHECKSPASS
#include "Passes.h.inc"

namespace {

/// Adds the place in the graph. The folder is left out, since the text ships in libraries.
std::string messageOf(RequireOp op) {
  auto place = op.getLoc()->findInstanceOf<FileLineColLoc>();
  if (!place)
    return op.getMessage().str();
  std::string file = llvm::sys::path::filename(place.getFilename().strref()).str();
  llvm::replace(file, '{', '_');
  return (op.getMessage() + " (" + file + ":" + Twine(place.getLine()) + ")").str();
}

void lowerCheck(RequireOp op, int64_t number) {
  Block *before = op->getBlock();
  Block *after = before->splitBlock(op);
  Emitter b(op.getLoc(), op.getContext());
  Block *failure = b.createBlock(before->getParent(), before->getParent()->end());
  Words shown(b, op->getParentOfType<func::FuncOp>().getArgument(1));
  for (auto [slot, value] : llvm::enumerate(op.getValues()))
    shown.storeScalar(static_cast<int64_t>(slot), value);
  func::ReturnOp::create(b, emitInteger(b, b.getI32Type(), number));

  b.setInsertionPointToEnd(before);
  cf::CondBranchOp::create(b, op.getCondition(), after, failure).setWeights({1 << 20, 1});
  op.erase();
}

struct LowerChecksPass : impl::LowerChecksPassBase<LowerChecksPass> {
  void runOnOperation() override {
    SmallVector<RequireOp> checks;
    getOperation().walk([&](RequireOp op) { checks.push_back(op); });
    SmallVector<Attribute> messages;
    DenseMap<Attribute, int64_t> numbers;
    // From the back, so that each split moves only the ops up to the next check.
    for (RequireOp op : llvm::reverse(checks)) {
      auto function = dyn_cast<func::FuncOp>(op->getParentOp());
      if (!function || function.getNumArguments() < 2) {
        op.emitOpError("must be outlined and free of 'scf' before it is lowered");
        return signalPassFailure();
      }
      auto message = StringAttr::get(&getContext(), messageOf(op));
      auto [number, isNew] = numbers.try_emplace(message, messages.size() + 1);
      if (isNew)
        messages.push_back(message);
      lowerCheck(op, number->second);
    }
    getOperation()->setAttr(checksAttrName, ArrayAttr::get(&getContext(), messages));
  }
};

} // namespace
} // namespace sluice
