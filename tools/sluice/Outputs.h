#pragma once

#include "Files/Tensor.h"

#include <map>

namespace sluice {

/// The `--output` flags. Each is `NAME=FILE`, or a file for the next result; a lone `.safetensors`
/// file takes all results. With no flags, the results are printed.
class Outputs {
public:
  /// Before anything runs, refuses flags that do not fit the entry or that name one of the
  /// `inputs`.
  Outputs(llvm::ArrayRef<std::string> flags, const SluiceEntry &entry,
          llvm::ArrayRef<std::string> inputs);

  /// Writes every file, or none.
  void write(llvm::ArrayRef<NamedTensor> results) const;

private:
  /// The positions of the results that go into each file.
  std::map<std::string, std::vector<size_t>> files;
};

} // namespace sluice
