// The Sluice dialect. The `.td` file of each op family says what its ops mean.
#pragma once

#include "ShapeRules.h"

#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/IR/Dialect.h"
#include "mlir/IR/OpImplementation.h"
#include "mlir/IR/PatternMatch.h"
#include "mlir/Interfaces/InferTypeOpInterface.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

namespace sluice {
/// Of an op that only passes make.
template <typename Op>
struct Internal : mlir::OpTrait::TraitBase<Op, Internal> {};
} // namespace sluice

#include "Dialect.h.inc"
#include "Enums.h.inc"
#define GET_ATTRDEF_CLASSES
#include "Attributes.h.inc"
#define GET_OP_CLASSES
#include "Ops.h.inc"

namespace sluice {

/// Gives shape rules to the upstream ops that a graph may hold.
void registerUpstreamShapeRules(mlir::DialectRegistry &registry);

/// The index in `[0, count)` that a Python-style one stands for.
template <typename Count>
Count fromEndIfNegative(int64_t index, Count count) {
  return index < 0 ? count + index : Count(index);
}

/// `diagonal -1`, `diagonal %k`, or nothing.
mlir::ParseResult parseDiagonal(mlir::OpAsmParser &parser,
                                std::optional<mlir::OpAsmParser::UnresolvedOperand> &dynamic,
                                mlir::IntegerAttr &constant);
void printDiagonal(mlir::OpAsmPrinter &printer, mlir::Operation *op, mlir::Value dynamic,
                   mlir::IntegerAttr constant);

} // namespace sluice
