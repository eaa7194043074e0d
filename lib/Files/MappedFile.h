#pragma once

#include "Files/Tensor.h"

#include "llvm/ADT/Twine.h"

namespace sluice {

/// A file of tensors, or a member of one. Only the pages that are used are read.
class MappedFile {
public:
  explicit MappedFile(const std::string &path);
  /// `owner` keeps the bytes alive.
  MappedFile(std::string name, llvm::StringRef bytes, std::shared_ptr<void> owner)
      : path(std::move(name)), contents(bytes), owner(std::move(owner)) {}

  const std::string &name() const { return path; }
  llvm::StringRef bytes() const { return contents; }
  /// Some of its bytes, as a file of their own.
  MappedFile part(std::string name, llvm::StringRef bytes) const {
    return {std::move(name), bytes, owner};
  }
  /// Throws an error that names the file.
  [[noreturn]] void reject(const llvm::Twine &reason) const;

  /// The tensor that `bytes`, a part of this file, must hold exactly. It may not be aligned.
  Tensor tensorAt(llvm::StringRef bytes, DLDataType dtype, std::vector<int64_t> shape) const;

private:
  std::string path;
  llvm::StringRef contents;
  std::shared_ptr<void> owner;
};

} // namespace sluice
