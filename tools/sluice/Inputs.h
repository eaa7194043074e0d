#pragma once

#include "Source.h"

#include "Compile/Entries.h"
#include "Files/Archive.h"

#include "llvm/ADT/StringMap.h"

namespace sluice {

/// The `--input` flags. Each is `NAME=FILE`, `NAME=ARCHIVE:KEY`, `NAME=VALUE`, or a lone archive
/// that serves every argument whose name it holds.
class Inputs {
public:
  /// A model's arguments also go by its own names, and its weights serve those that no flag does.
  Inputs(llvm::ArrayRef<std::string> flags, const Source &model);

  /// The tensors of this file, if it exists, serve the arguments that no flag does.
  void fallBackOn(const std::string &path);
  /// One tensor for each input of `entry`, and then for each weight.
  std::vector<Tensor> bind(const EntryInfo &entry);
  /// The paths of all files that the flags name, and of their shards. They are known after `bind`.
  const std::vector<std::string> &files() const { return paths; }

private:
  Tensor read(const ArgumentInfo &argument);
  Tensor readSource(llvm::StringRef source, const ArgumentInfo &argument);
  const Archive &open(const MappedFile &file, llvm::StringRef otherFormats = "");

  llvm::StringMap<std::string> sources;
  llvm::StringMap<Tensor> defaults;
  llvm::StringMap<std::string> modelNames;
  std::vector<std::string> sharedFiles;
  std::vector<std::string> paths;
  /// By path.
  llvm::StringMap<std::unique_ptr<Archive>> archives;
};

} // namespace sluice
