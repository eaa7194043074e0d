#pragma once

#include "Files/MappedFile.h"

namespace sluice {

/// A file of named tensors. A tensor is checked only when it is read.
class Archive {
public:
  /// A `.safetensors` file, the index of its shards, or an `.npz` file, told apart by their
  /// contents. Null for anything else.
  static std::unique_ptr<Archive> open(const MappedFile &file);

  virtual ~Archive() = default;

  /// Sorted.
  virtual std::vector<std::string> keys() const = 0;
  virtual bool contains(const std::string &key) const = 0;
  virtual Tensor read(const std::string &key) const = 0;
  /// The paths of the other files that belong to it.
  virtual std::vector<std::string> parts() const { return {}; }
};

} // namespace sluice
