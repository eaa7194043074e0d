// ONNX models, as graphs and their weights.
#pragma once

#include "Files/MappedFile.h"

#include "sluice/compiler.h"

namespace sluice {

struct OnnxOptions {
  /// Tensors to start from and to end at, in place of the model's own.
  std::vector<std::string> inputs = {}, outputs = {};
  /// `NAME=DIMS` for inputs.
  std::vector<std::string> shapes = {};
  /// Of the entry. By default it is that of the file.
  std::string name = {};
  /// Without this, a weight is read only if it shapes the graph.
  bool readsWeights = true;
  /// Makes the graph a model, whose weights are bound once.
  bool marksWeights = false;
};

/// A message with a line for each, or nothing if there are none.
std::string describeProblems(llvm::ArrayRef<std::string> problems);

struct OnnxImport {
  /// Throws, with a line for each problem.
  void requireWhole() const;

  /// Its errors name the model's nodes. It is empty if there are problems.
  Graph graph;
  /// The same, for people to read.
  std::string text;
  /// The model's name for each of the graph's arguments: its inputs, then its weights.
  std::vector<std::string> sources;
  /// What the graph calls each of those.
  std::vector<std::string> arguments;
  /// Under the names of their arguments.
  std::vector<NamedTensor> weights;
  /// The paths of the model and of its external data.
  std::vector<std::string> files;

  /// What cannot be translated, and what could be if the inputs were at hand.
  std::vector<std::string> problems, postponed;
  /// The model's inputs whose values give shapes, axes or amounts.
  std::vector<std::string> structuralInputs;
};

/// Goes by the suffix, since the format has no signature.
bool isOnnxPath(llvm::StringRef path);

/// Throws only if the file or the options are at fault. The result lists what the nodes lack.
OnnxImport importOnnx(const MappedFile &file, const OnnxOptions &options);

/// Sorted.
std::vector<std::string> supportedOnnxOps();

} // namespace sluice
