// A *tally* is a loop that counts, as a histogram or a prefix sum does. A CPU runs its steps in
// order; on a GPU the threads of a warp run them in parallel.
#pragma once

#include "Support/Emit.h"

namespace sluice {

/// On a loop of a serial kernel. Its steps have no checks, and depend on each other in two ways
/// only: each adds a term of its own to the carried index, and may take one `sluice.take_slot`.
constexpr llvm::StringLiteral tallyAttrName = SluiceDialect::TallyAttrHelper::getNameStr();

/// `body` gets the total of the earlier steps, and gives the next one.
Index emitTally(Emitter &b, Index begin, Index end, Index initial,
                llvm::function_ref<Index(Index step, Index before)> body);
/// The same, with no total.
void emitTally(Emitter &b, Index begin, Index end, llvm::function_ref<void(Index step)> body);

bool hasTallies(mlir::Operation *op);

/// Replaces it with a load and a store.
void expandTakeSlot(TakeSlotOp op);

} // namespace sluice
