// Tables from `.safetensors` files, for programs that have only the runtime. Every function throws
// `sluice::Error`.
#pragma once

#include "sluice/abi.h"
#include "sluice/error.h"

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

namespace sluice {

enum class Placement : std::uint8_t {
  /// Opens at once, and shares its pages with other processes. It is read-only, and the file must
  /// not be written to meanwhile: give a new file its name instead.
  Mapped,
  /// A writable copy, on huge pages if the system grants them. Lookups in a large table are faster.
  HugePages
};

/// An argument for a call. Its memory lives as long as any copy of the pointer, so a server swaps a
/// table by replacing the pointer, while the calls that hold the old one finish.
using SharedTensor = std::shared_ptr<const DLTensor>;

class OpenFile;

/// Any number of threads may use one.
class TensorFile {
public:
  /// Reads only the header.
  explicit TensorFile(const std::string &path);

  /// Sorted.
  std::vector<std::string> names() const;
  bool contains(const std::string &name) const;
  const std::map<std::string, std::string> &metadata() const;

  /// A tensor that is not aligned for its type is copied, whatever the placement. A packed
  /// table has its `SLUICE_PACKED_TAG`, so a call refuses to read it with other bits.
  SharedTensor open(const std::string &name, Placement placement = Placement::Mapped) const;

private:
  std::shared_ptr<const OpenFile> file;
};

} // namespace sluice
