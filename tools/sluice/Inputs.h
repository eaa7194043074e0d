#pragma once

#include "Compile/Entries.h"
#include "Files/Archive.h"

#include "llvm/ADT/StringMap.h"

namespace sluice {

/// The `--input` flags. Each is `NAME=FILE`, `NAME=ARCHIVE:KEY`, `NAME=VALUE`, or a lone archive
/// that serves every argument whose name it holds.
class Inputs {
public:
  explicit Inputs(llvm::ArrayRef<std::string> flags);

  /// One tensor for each input of `entry`.
  std::vector<Tensor> bind(const EntryInfo &entry) const;

private:
  Tensor read(const ArgumentInfo &argument) const;

  llvm::StringMap<std::string> sources;
  std::vector<std::string> sharedFiles;
  /// Those of them that have been opened.
  mutable llvm::StringMap<std::unique_ptr<Archive>> archives;
};

} // namespace sluice
