#pragma once

#include "Files/MappedFile.h"
#include "Loader/SafetensorsIndex.h"

namespace sluice {

/// A `.safetensors` file, or a pipe that gave one.
class Safetensors {
public:
  explicit Safetensors(const MappedFile &file) : index(file.name(), file.bytes()), file(file) {}

  Tensor read(const std::string &key) const;

  /// A tensor that is still to be written.
  struct Planned {
    std::string name;
    SafetensorsIndex::Entry entry;
  };
  /// What goes before the bytes of `tensors`. Sorts them, so that each will be aligned.
  static std::string header(std::vector<Planned> &tensors,
                            const std::map<std::string, std::string> &metadata);
  static std::string header(std::vector<NamedTensor> &tensors);

  const SafetensorsIndex index;

private:
  MappedFile file;
};

} // namespace sluice
