#pragma once

#include "Compile/Entries.h"
#include "Files/Tensor.h"

#include "llvm/ADT/StringMap.h"

namespace sluice {

/// The `--input` flags. Each is `NAME=FILE`, `NAME=FILE.safetensors:KEY`, `NAME=VALUE`, or a lone
/// `.safetensors` file that serves every argument whose name it holds.
class Inputs {
public:
  explicit Inputs(llvm::ArrayRef<std::string> flags);

  /// One tensor for each input of `entry`.
  std::vector<Tensor> bind(const EntryInfo &entry) const;

private:
  Tensor read(const ArgumentInfo &argument) const;

  llvm::StringMap<std::string> sources;
  std::vector<std::string> sharedFiles;
};

} // namespace sluice
