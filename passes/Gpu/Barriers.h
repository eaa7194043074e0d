#pragma once

#include "Gpu/Accesses.h"

namespace sluice {

/// The ops of a kernel before which a team must wait: a read that follows a write by other threads,
/// and a write that follows their reads.
llvm::SetVector<mlir::Operation *> findBarriers(KernelOp kernel, const Accesses &accesses);

} // namespace sluice
