// `dense_resource` constants, whose bytes stand at the end of a graph's file.
#pragma once

#include "mlir/Dialect/Arith/IR/Arith.h"

namespace sluice {

/// For a constant that is a resource. It is an error if the file lacks any of its elements.
llvm::FailureOr<llvm::ArrayRef<char>> readResource(mlir::arith::ConstantOp constant);

/// Makes a resource an ordinary constant, and leaves any other as it is.
llvm::LogicalResult inlineResource(mlir::arith::ConstantOp constant);

} // namespace sluice
