#pragma once

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace sluice {

/// A call keeps a few words for each argument and result on its caller's stack.
inline llvm::LogicalResult checkEntrySize(mlir::func::FuncOp entry) {
  constexpr unsigned maxTensors = 8192;
  if (unsigned count = entry.getNumArguments() + entry.getNumResults(); count > maxTensors)
    return mlir::emitError(entry.getLoc(), "'")
           << entry.getName() << "' has " << count << " arguments and results, but the limit is "
           << maxTensors;
  return llvm::success();
}

} // namespace sluice
