// The attributes by which the CPU passes tell each other what they have decided.
#pragma once

#include "Ops.h"

#include "llvm/ADT/StringRef.h"

namespace sluice {

/// On a sweep whose stores bypass the cache. The value is the alignment of its rows. With 0, the
/// columns outside whole cache lines get ordinary stores.
constexpr llvm::StringLiteral streamingAttrName = SluiceDialect::StreamingAttrHelper::getNameStr();

/// On a kernel, and then its function, with loops for LLVM to vectorise: over rows of one column,
/// or over the terms of a reduction of integers.
constexpr llvm::StringLiteral acrossRowsAttrName =
    SluiceDialect::AcrossRowsAttrHelper::getNameStr();

} // namespace sluice
