#pragma once

#include "Files/Archive.h"
#include "Files/Zip.h"

#include <map>

namespace sluice {

/// NumPy's zip archive of `.npy` files. A member that is not compressed is mapped, like a file.
class Npz final : public Archive {
public:
  explicit Npz(const MappedFile &file);

  std::vector<std::string> keys() const override;
  bool contains(const std::string &key) const override { return members.contains(key); }
  Tensor read(const std::string &key) const override;

private:
  MappedFile file;
  std::map<std::string, ZipMember> members;
};

} // namespace sluice
