#include "Llvm/Checks.h"

#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "llvm/Support/Path.h"

using namespace mlir;

namespace sluice {

std::string messageOf(RequireOp op) {
  auto place = op.getLoc()->findInstanceOf<FileLineColLoc>();
  if (!place)
    return op.getMessage().str();
  std::string file = llvm::sys::path::filename(place.getFilename().strref()).str();
  llvm::replace(file, '{', '_');
  return (op.getMessage() + " (" + file + ":" + Twine(place.getLine()) + ")").str();
}

void branchOnFailure(RequireOp op, function_ref<void(Emitter &)> emitFailure) {
  Block *before = op->getBlock();
  Block *after = before->splitBlock(op);
  Emitter b(op.getLoc(), op.getContext());
  Block *failure = b.createBlock(before->getParent(), before->getParent()->end());
  emitFailure(b);
  b.setInsertionPointToEnd(before);
  cf::CondBranchOp::create(b, op.getCondition(), after, failure).setWeights({1 << 20, 1});
  op.erase();
}

} // namespace sluice
