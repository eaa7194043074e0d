#pragma once

#include "Files/Tensor.h"

#include <map>

namespace sluice {

/// The `--output` flags. Each is `NAME=FILE`, or a file for the next result; a lone `.safetensors`
/// file takes all results. With no flags, the results are printed.
class Outputs {
public:
  /// Refuses flags that do not fit the entry, before anything runs.
  Outputs(llvm::ArrayRef<std::string> flags, const SluiceEntry &entry);

  /// Writes every file, or none.
  void write(llvm::ArrayRef<NamedTensor> results) const;

private:
  /// The positions of the results that go into each file.
  std::map<std::string, std::vector<size_t>> files;
};

} // namespace sluice
