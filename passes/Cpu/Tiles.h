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
  Index aheadStep, rows, depth, panels;
  Condition adds;
};

void emitTiles(Emitter &b, const BlockProduct &block, mlir::Type sumType, mlir::Type panelType,
               int64_t vectorBits);

/// As `sluice.transpose_block`.
void emitTransposition(Emitter &b, BlockAddress source, BlockAddress panels, Index rows,
                       Index depth, mlir::Type type);

} // namespace sluice
