#pragma once

#include "Support/GraphBuilder.h"

namespace sluice {

/// Ids of any integer type as ones that `sluice.embedding` takes, under the same name.
mlir::Value widenIds(GraphBuilder &graph, Operand ids, bool isUnsigned);

/// The ids as one row of i64, checked as a lookup checks them, with -1 for those left out.
mlir::Value listCheckedIds(GraphBuilder &graph, mlir::Value ids, mlir::Value table,
                           std::optional<int64_t> padding);

} // namespace sluice
