// Files that the compiler carries inside itself.
#pragma once

#include "llvm/ADT/StringRef.h"

namespace sluice {

/// Each target's runtime as one relocatable object.
llvm::StringRef cpuRuntimeObject();
llvm::StringRef cudaRuntimeObject();
/// That of the CPU, with what opens a model.
llvm::StringRef modelRuntimeObject();
/// The same for the other kind of CPU. Both are empty if the build had no cross-compiler.
llvm::StringRef foreignCpuRuntimeObject();
llvm::StringRef foreignModelRuntimeObject();
llvm::StringRef modelHeader();
llvm::StringRef deviceHeader();
llvm::StringRef sparseHeader();
llvm::StringRef abiHeader();
llvm::StringRef dlpackHeader();

} // namespace sluice
