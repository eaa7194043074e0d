#include "Llvm/Checks.h"

#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "llvm/Support/Path.h"

using namespace mlir;

namespace sluice {

std::vector<std::string> messagesOf(RequireOp op) {
  std::string ending;
  if (auto place = op.getLoc()->findInstanceOf<FileLineColLoc>()) {
    // A place without a line is a node of a model.
    StringRef name = place.getFilename().strref();
    ending =
        place.getLine() == 0
            ? (" (" + name + ")").str()
            : llvm::formatv(" ({0}:{1})", llvm::sys::path::filename(name), place.getLine()).str();
    llvm::replace(ending, '{', '_');
  }
  std::vector<std::string> messages;
  for (StringRef wording : op.getAllMessages())
    messages.push_back((wording + ending).str());
  return messages;
}

Index choiceOf(Emitter &b, RequireOp op) { return op.getChoice() ? Index(b, op.getChoice()) : 0; }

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
