#pragma once

#include "Aot/Weights.h"

#include "sluice/compiler.h"

#include "llvm/ADT/StringMap.h"

namespace sluice {

/// The file that a command works on: a graph, a compiled library or an ONNX model.
struct Source {
  /// A model is read with the shapes of `options`, which it takes out of them.
  static Source read(const std::string &path, CompileOptions &options);
  /// Takes out the weights that the graph stores.
  static Source of(Graph file);

  bool isCompiled() const;
  /// It is an error if it is compiled.
  const Graph &graph() const;

  /// A model is here as its graph.
  Graph file;
  /// Those of an ONNX model, or those that a graph stores.
  std::optional<Weights> weights = {};
  /// By argument, what the model calls it.
  llvm::StringMap<std::string> modelNames = {};
};

} // namespace sluice
