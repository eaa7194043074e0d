#pragma once

#include "Loader/ElementTypes.h"

#include <map>
#include <optional>
#include <string>
#include <vector>

namespace sluice {

/// The header of a `.safetensors` file. An entry is checked when it is asked for, so one of an
/// unsupported type does not spoil the others. Errors name the file.
class SafetensorsIndex {
public:
  struct Entry {
    /// As the format spells it.
    std::string type;
    std::vector<int64_t> shape;
    /// Its bytes in the file.
    uint64_t offset, size;
  };

  static bool recognizes(std::string_view file);
  static bool isShardIndex(std::string_view file);
  /// Of `file`, only the header is read.
  SafetensorsIndex(std::string path, std::string_view file);

  /// Sorted.
  std::vector<std::string> keys() const;
  bool contains(const std::string &key) const { return entries.contains(key); }
  /// Finds an entry of any element type. If Sluice supports that type, the size is checked against
  /// the shape.
  Entry find(const std::string &key) const;
  /// The entry's element type. It is an error if Sluice does not support it.
  DLDataType typeOf(const std::string &key) const;

  /// 8 or 4 for a table that the metadata calls packed, and otherwise 0.
  int packedBitsOf(const std::string &key) const;
  /// The field of the metadata that says so.
  static std::string bitsFieldOf(const std::string &key) {
    return std::string(bitsFieldPrefix) + key;
  }

  static std::optional<DLDataType> typeNamed(std::string_view name);
  static std::string nameOf(DLDataType dtype);

  std::map<std::string, std::string> metadata;

private:
  [[noreturn]] void reject(const std::string &reason) const;

  /// An entry as it is written, or nothing if it lacks a field.
  struct Listed {
    std::string type;
    std::vector<int64_t> shape, offsets;
  };

  std::string path;
  std::map<std::string, std::optional<Listed>> entries;
  uint64_t dataOffset = 0, dataSize = 0;
};

} // namespace sluice
