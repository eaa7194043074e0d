#pragma once

#include "llvm/ADT/ArrayRef.h"
#include "llvm/Support/FileSystem.h"

#include <list>

namespace sluice {

/// Files that appear only once all of them are written whole. Until `commit`, whatever was at their
/// paths is untouched.
class StagedFiles {
public:
  StagedFiles() = default;
  StagedFiles(const StagedFiles &) = delete;
  ~StagedFiles();

  /// The file's bytes are `parts`, end to end.
  void add(const std::string &path, llvm::ArrayRef<llvm::StringRef> parts);
  void commit();

private:
  struct File {
    std::string path;
    llvm::sys::fs::TempFile temporary;
  };
  std::list<File> files;
};

} // namespace sluice
