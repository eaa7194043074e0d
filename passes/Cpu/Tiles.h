// The innermost code of products. Addresses and strides are in bytes.
#pragma once

#include "Support/Emit.h"

namespace sluice {

struct BlockAddress {
  Index start, stride;
};

/// The operands of `sluice.multiply_block`.
struct BlockProduct {
  BlockAddress lhs, rhs, sums, ahead;
  Index lhsStep, rhsStep, aheadStep, rows, depth, panels;
  Condition adds;
};

void emitTiles(Emitter &b, const BlockProduct &block, mlir::Type lhsType, mlir::Type panelType,
               const CpuTarget &target, bool hasByteDots);

/// As `sluice.transpose_block`.
void emitTransposition(Emitter &b, BlockAddress source, BlockAddress panels, Index rows,
                       Index depth, mlir::Type type);

} // namespace sluice
