#pragma once

#include "mlir/IR/Remarks.h"

namespace sluice {

/// Says why a rewrite has passed an op over. `sluice-opt --remarks-filter-missed=sluice` prints it.
/// Unlike MLIR's debug log, that works with a packaged MLIR.
inline void logDeclined(mlir::Operation *op, llvm::StringRef rewrite, llvm::StringRef reason) {
  mlir::remark::missed(op->getLoc(), mlir::remark::RemarkOpts::name(rewrite).category("sluice"))
      << reason;
}

} // namespace sluice
