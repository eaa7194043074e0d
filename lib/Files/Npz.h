#pragma once

#include "Files/Archive.h"

#include <map>

namespace sluice {

/// NumPy's zip archive of `.npy` files. A member that is not compressed is mapped, like a file.
class Npz final : public Archive {
public:
  static bool recognizes(const MappedFile &file);
  explicit Npz(const MappedFile &file);

  std::vector<std::string> keys() const override;
  bool contains(const std::string &key) const override { return members.contains(key); }
  Tensor read(const std::string &key) const override;

private:
  /// Where the archive's directory lists a member.
  struct Listing {
    uint64_t offset, number;
  };

  MappedFile file;
  std::map<std::string, Listing> members;
};

} // namespace sluice
