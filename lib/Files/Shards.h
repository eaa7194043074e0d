#pragma once

#include "Files/Archive.h"

#include <map>

namespace sluice {

/// A `.safetensors.index.json` file, which names the shard of each tensor. Only the shards that are
/// asked for need to be there.
class Shards final : public Archive {
public:
  explicit Shards(const MappedFile &file);

  std::vector<std::string> keys() const override;
  bool contains(const std::string &key) const override { return shardOf.contains(key); }
  Tensor read(const std::string &key) const override;
  std::vector<std::string> parts() const override;

private:
  std::string pathOf(llvm::StringRef shard) const;

  MappedFile file;
  std::map<std::string, std::string> shardOf;
};

} // namespace sluice
