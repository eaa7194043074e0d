// The files that go with a graph that was made from a model.
#pragma once

#include "Files/StagedFiles.h"
#include "Files/Tensor.h"

namespace sluice {

/// What a graph's model had beside it.
struct Weights {
  std::vector<NamedTensor> tensors;
  /// The files that the model was read from.
  std::vector<std::string> sources;
};

/// The user named only the folder, so a file there is replaced only if it has Sluice's `mark`.
void requireOwnFile(const std::string &path, llvm::StringRef mark);

/// Adds a `.safetensors` file, which may replace only one that this wrote.
void stageWeights(StagedFiles &files, const std::string &path, Weights weights);

} // namespace sluice
