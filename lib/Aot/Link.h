// Joins a graph's object with the runtime. Neither function needs a toolchain on the machine.
#pragma once

#include "llvm/ADT/StringRef.h"

#include <string>

namespace sluice {

std::string linkStaticLibrary(llvm::StringRef object, llvm::StringRef runtime);
/// A library must stay loaded if it may start threads of its own, or has code on a GPU.
std::string linkSharedLibrary(llvm::StringRef object, llvm::StringRef runtime,
                              llvm::StringRef fileName, bool staysLoaded = true);

} // namespace sluice
