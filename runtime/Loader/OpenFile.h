#pragma once

#include "Loader/SafetensorsIndex.h"

#include <memory>

namespace sluice {

/// A `.safetensors` file on disk. It stays the same file if its path is given to another.
class OpenFile {
public:
  explicit OpenFile(const std::string &path);

  /// Copies bytes, without keeping their pages in this process.
  void read(uint64_t offset, size_t size, char *destination) const;

private:
  struct Descriptor {
    explicit Descriptor(const std::string &path);
    Descriptor(const Descriptor &) = delete;
    ~Descriptor();

    int number;
  };

  std::shared_ptr<char> map();

  std::string path;
  Descriptor descriptor;
  size_t fileSize = 0;

public:
  /// All of it, read-only.
  const std::shared_ptr<char> mapping;
  const SafetensorsIndex index;
};

} // namespace sluice
