// The folder of a compiled library goes on the user's search paths, ahead of the system's. A file
// there must not hide one of the system's, as a `features.h` would.
#pragma once

#include "llvm/ADT/StringRef.h"

namespace sluice {

/// True if `<stem>.h` belongs to the C library, a compiler or CUDA.
bool namesSystemHeader(llvm::StringRef stem);

/// Likewise for `lib<stem>.so`.
bool namesSystemLibrary(llvm::StringRef stem);

} // namespace sluice
