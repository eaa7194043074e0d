#pragma once

#include "Aot/Weights.h"

#include "sluice/compiler.h"

namespace sluice {

/// With `weights`, it also writes `NAME.weights.safetensors`.
std::vector<std::string> compileToDirectory(const Graph &graph,
                                            const std::optional<Weights> &weights,
                                            const std::string &directory,
                                            const CompileOptions &options);

/// The bytes of a shared library, for a caller that brings its own threads. It makes no file.
std::string compileToSharedLibrary(const Graph &graph, const CompileOptions &options);

} // namespace sluice
