#pragma once

#include "Files/MappedFile.h"

#include "llvm/Support/JSON.h"

namespace sluice {

/// A `.safetensors` file. A tensor is checked when it is asked for, so one of an unsupported type
/// does not spoil the others.
class Safetensors {
public:
  static bool recognizes(const MappedFile &file);
  explicit Safetensors(MappedFile file);

  /// Sorted.
  std::vector<std::string> keys() const;
  bool contains(llvm::StringRef key) const { return index.get(key) != nullptr; }
  Tensor read(llvm::StringRef key) const;

  /// What goes before the bytes of `tensors`. Sorts them, widest type first, to keep each aligned.
  static std::string header(std::vector<NamedTensor> &tensors);

private:
  MappedFile file;
  llvm::json::Object index;
  llvm::StringRef data;
};

} // namespace sluice
