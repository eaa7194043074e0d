// What lowering a `sluice.require` takes on any target.
#pragma once

#include "Support/Emit.h"

namespace sluice {

/// Each of the check's messages, followed by its source location. The file's folder is left out,
/// since the text ships in libraries.
std::vector<std::string> messagesOf(RequireOp op);
/// The number of the message to report.
Index choiceOf(Emitter &b, RequireOp op);

/// Replaces `op` with a cold branch to a new block, which `emitFailure` fills and terminates.
void branchOnFailure(RequireOp op, llvm::function_ref<void(Emitter &)> emitFailure);

} // namespace sluice
