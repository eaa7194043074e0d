#pragma once

#include "Files/Archive.h"
#include "Loader/SafetensorsIndex.h"

namespace sluice {

/// A `.safetensors` file, or a pipe that gave one.
class Safetensors final : public Archive {
public:
  explicit Safetensors(const MappedFile &file) : index(file.name(), file.bytes()), file(file) {}

  std::vector<std::string> keys() const override { return index.keys(); }
  bool contains(const std::string &key) const override { return index.contains(key); }
  Tensor read(const std::string &key) const override;

  /// A tensor that is still to be written.
  struct Planned {
    std::string name;
    SafetensorsIndex::Entry entry;
  };
  /// What goes before the bytes of `tensors`. Sorts them, so that each will be aligned.
  static std::string header(std::vector<Planned> &tensors,
                            const std::map<std::string, std::string> &metadata);
  static std::string header(std::vector<NamedTensor> &tensors,
                            std::map<std::string, std::string> metadata = {});

private:
  SafetensorsIndex index;
  MappedFile file;
};

} // namespace sluice
