// What lowering a `sluice.require` takes on any target.
#pragma once

#include "Support/Emit.h"

namespace sluice {

/// Adds the place in the graph. The folder is left out, since the text ships in libraries.
std::string messageOf(RequireOp op);

/// Replaces `op` with a cold branch to a new block, which `emitFailure` fills and terminates.
void branchOnFailure(RequireOp op, llvm::function_ref<void(Emitter &)> emitFailure);

} // namespace sluice
