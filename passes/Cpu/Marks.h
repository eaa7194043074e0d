// The attributes by which the CPU passes tell each other what they have decided.
#pragma once

#include "llvm/ADT/StringRef.h"

namespace sluice {

/// On a sweep whose stores bypass the cache. The value is the alignment of its rows. With 0, the
/// columns outside whole cache lines get ordinary stores.
constexpr llvm::StringLiteral streamingAttrName = "sluice.streaming";

/// On a kernel, and then its function, whose rows have one column. LLVM vectorises its loop.
constexpr llvm::StringLiteral acrossRowsAttrName = "sluice.across_rows";

} // namespace sluice
