#include "Files/Shards.h"
#include "Files/Safetensors.h"
#include "Loader/Headers.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/SmallString.h"
#include "llvm/Support/Path.h"

#include <set>

using namespace llvm;

namespace sluice {

Shards::Shards(const MappedFile &file) : file(file) {
  nlohmann::json index = parseJson(file.name() + ": the index", file.bytes());
  if (!index.contains("weight_map") || !index["weight_map"].is_object())
    file.reject("it is JSON, but has no 'weight_map' as an index of shards does");
  for (const auto &[key, shard] : index["weight_map"].items()) {
    if (!shard.is_string())
      file.reject("the shard of '" + printable(key) + "' is not a file name");
    shardOf[key] = shard;
  }
}

std::vector<std::string> Shards::keys() const {
  auto names = make_first_range(shardOf);
  return {names.begin(), names.end()};
}

Tensor Shards::read(const std::string &key) const {
  auto found = shardOf.find(key);
  if (found == shardOf.end())
    file.reject(describeAbsent(key, keys()));
  StringRef shard = found->second;
  if (shard.empty() || shard.contains('\0') || sys::path::is_absolute(shard) ||
      is_contained(make_range(sys::path::begin(shard), sys::path::end(shard)), ".."))
    file.reject("the shard '" + printable(found->second) + "' is not in the folder of the index");
  return Safetensors(MappedFile(pathOf(shard))).read(key);
}

std::vector<std::string> Shards::parts() const {
  std::set<std::string> paths;
  for (const std::string &shard : make_second_range(shardOf))
    paths.insert(pathOf(shard));
  return {paths.begin(), paths.end()};
}

std::string Shards::pathOf(StringRef shard) const {
  SmallString<128> path(sys::path::parent_path(file.name()));
  sys::path::append(path, shard);
  return std::string(path);
}

} // namespace sluice
