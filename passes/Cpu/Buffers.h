// What the CPU passes ask about the layout of a kernel's buffers.
#pragma once

#include "Vector/Place.h"

namespace sluice {

/// True if its rows have one column each, so that its vectors must run across rows.
bool hasOneColumn(KernelOp kernel);
/// True for a sweep with so much arithmetic that more copies of it would only slow the compiler.
bool isHeavy(mlir::linalg::GenericOp sweep);

/// The address of an element, in bytes.
Index emitAddress(Emitter &b, const Place &place);
Indices emitExtents(Emitter &b, mlir::Value buffer);
/// True if the last axes of `buffer`, taken to have these extents, hold no gaps.
Condition emitIsDense(Emitter &b, mlir::Value buffer, llvm::ArrayRef<Index> extents);

} // namespace sluice
