// Files that the compiler carries inside itself.
#pragma once

#include "llvm/ADT/StringRef.h"

namespace sluice {

/// Each target's runtime as one relocatable object.
llvm::StringRef cpuRuntimeObject();
llvm::StringRef cudaRuntimeObject();
/// That of the CPU, with what opens a model.
llvm::StringRef modelRuntimeObject();
llvm::StringRef modelHeader();
llvm::StringRef deviceHeader();
llvm::StringRef sparseHeader();
llvm::StringRef abiHeader();
llvm::StringRef dlpackHeader();

} // namespace sluice
