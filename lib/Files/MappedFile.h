#pragma once

#include "Files/Tensor.h"

#include "llvm/ADT/Twine.h"
#include "llvm/Support/MemoryBuffer.h"

namespace sluice {

/// A file of tensors. Only the pages that are used are read.
class MappedFile {
public:
  explicit MappedFile(const std::string &path);

  const std::string &name() const { return path; }
  llvm::StringRef bytes() const { return buffer->getBuffer(); }
  /// Throws an error that names the file.
  [[noreturn]] void reject(const llvm::Twine &reason) const;

  /// The tensor that `contents`, a part of this file, must hold exactly. It is copied only if it is
  /// not aligned for its type.
  Tensor tensorAt(llvm::StringRef contents, DLDataType dtype, std::vector<int64_t> shape) const;

private:
  std::string path;
  std::shared_ptr<llvm::MemoryBuffer> buffer;
};

} // namespace sluice
