#pragma once

#include "Compile/Entries.h"

#include "llvm/ADT/ArrayRef.h"

namespace sluice {

/// A C99 header for these entries that includes only the C library.
std::string writeHeader(llvm::StringRef stem, llvm::ArrayRef<EntryInfo> entries, Target target);

} // namespace sluice
