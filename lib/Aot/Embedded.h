// Files that the compiler carries inside itself.
#pragma once

#include "llvm/ADT/StringRef.h"

namespace sluice {

/// The runtime as one relocatable object.
llvm::StringRef runtimeObject();
llvm::StringRef abiHeader();
llvm::StringRef dlpackHeader();

} // namespace sluice
