#pragma once

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/STLFunctionalExtras.h"
#include "llvm/Support/FileSystem.h"

#include <list>
#include <optional>

namespace sluice {

/// Refuses an `output` that is one of the `inputs`, under whatever name. `-` is standard input.
void requireNoInput(const std::string &output, llvm::ArrayRef<std::string> inputs);

/// Refuses a file whose suffix is none of those of its `formats`. One with no suffix passes, and so
/// does a pipe or a device.
void requireFormat(const std::string &output, llvm::ArrayRef<llvm::StringRef> formats);

/// Files that appear only once all of them are written whole. Until `commit`, whatever was at their
/// paths is untouched. A file that is replaced keeps its mode.
class StagedFiles {
public:
  StagedFiles() = default;
  StagedFiles(const StagedFiles &) = delete;
  ~StagedFiles();

  /// The file's bytes are `parts`, end to end.
  void add(const std::string &path, llvm::ArrayRef<llvm::StringRef> parts);
  /// For a file that is too large to hold. `produce` hands its bytes over in parts, and they are on
  /// the disk when this returns.
  using Sink = llvm::function_ref<void(llvm::StringRef)>;
  void addInParts(const std::string &path, llvm::function_ref<void(Sink)> produce);
  void commit();

private:
  struct File {
    std::string path;
    int descriptor;
    /// Only where the system has no files without a name. Those vanish even if the process is
    /// killed.
    std::optional<llvm::sys::fs::TempFile> named;
  };

  /// Gives the descriptor of the staged file, or -1 if it went straight to a pipe or a device.
  int stage(const std::string &path, llvm::function_ref<void(Sink)> produce);
  static File createTemporary(const std::string &target, const std::string &path);

  std::list<File> files;
};

} // namespace sluice
