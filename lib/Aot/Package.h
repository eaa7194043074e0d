#pragma once

#include "sluice/compiler.h"

namespace sluice {

/// The bytes of the shared library that `compileToDirectory` would write. It makes no file.
std::string compileToSharedLibrary(const Graph &graph, const CompileOptions &options);

} // namespace sluice
