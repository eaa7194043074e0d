#include "Loader/SafetensorsIndex.h"
#include "Loader/ElementTypes.h"
#include "Loader/Headers.h"
#include "Loader/Memory.h"

#include "sluice/error.h"

#include <algorithm>
#include <cstring>

namespace sluice {
namespace {

using nlohmann::json;

bool holdsIntegers(const json &entry, const char *field) {
  return entry.contains(field) && entry[field].is_array() &&
         std::ranges::all_of(entry[field], std::mem_fn(&json::is_number_integer));
}

} // namespace

bool SafetensorsIndex::recognizes(std::string_view file) {
  return file.size() > 8 && file[8] == '{';
}

bool SafetensorsIndex::isShardIndex(std::string_view file) {
  if (file.starts_with("\xEF\xBB\xBF"))
    file.remove_prefix(3);
  // A `.safetensors` file starts with its header's 8-byte length, whose first byte may be `{` too.
  // Unlike JSON, that length contains zero bytes.
  size_t first = file.find_first_not_of(" \t\r\n");
  return first != std::string_view::npos && file[first] == '{' &&
         file.substr(0, 8).find('\0') == std::string_view::npos;
}

SafetensorsIndex::SafetensorsIndex(std::string name, std::string_view file)
    : path(std::move(name)) {
  if (file.empty())
    reject("the file is empty");
  if (isShardIndex(file))
    reject("it is JSON, as an index of shards is; name one of the shards");
  if (!recognizes(file))
    reject("it is not a .safetensors file");
  uint64_t headerSize = 0;
  std::memcpy(&headerSize, file.data(), sizeof headerSize);
  file.remove_prefix(sizeof headerSize);
  if (headerSize > file.size() || headerSize > maxHeaderBytes)
    reject("the header claims " + std::to_string(headerSize) + " bytes, but " +
           (headerSize > file.size() ? "the file has " + std::to_string(file.size()) + " more"
                                     : "the limit is " + std::to_string(maxHeaderBytes)));
  dataOffset = sizeof headerSize + headerSize;
  dataSize = file.size() - headerSize;
  json header = parseJson(path + ": the header", file.substr(0, headerSize));
  for (const auto &[key, entry] : header.items()) {
    if (key == "__metadata__") {
      for (const auto &[field, value] : entry.items())
        metadata[field] = value.is_string() ? value.get<std::string>() : value.dump();
      continue;
    }
    std::optional<Listed> &listed = entries[key];
    if (entry.contains("dtype") && entry["dtype"].is_string() && holdsIntegers(entry, "shape") &&
        holdsIntegers(entry, "data_offsets") && entry["data_offsets"].size() == 2)
      listed = {entry["dtype"], entry["shape"], entry["data_offsets"]};
  }
}

void SafetensorsIndex::reject(const std::string &reason) const {
  throw Error(path + ": " + reason);
}

std::vector<std::string> SafetensorsIndex::keys() const {
  std::vector<std::string> names;
  names.reserve(entries.size());
  for (const auto &[key, entry] : entries)
    names.push_back(key);
  return names;
}

SafetensorsIndex::Entry SafetensorsIndex::find(const std::string &key) const {
  std::string name = "'" + printable(key) + "'";
  auto found = entries.find(key);
  if (found == entries.end())
    reject(describeAbsent(key, keys()));
  const std::optional<Listed> &listed = found->second;
  if (!listed)
    reject(name + " needs a dtype, a shape and two data_offsets");
  int64_t begin = listed->offsets[0], end = listed->offsets[1];
  if (begin < 0 || begin > end || std::cmp_greater(end, dataSize))
    reject(name + " claims bytes " + std::to_string(begin) + " to " + std::to_string(end) +
           ", but the file has " + std::to_string(dataSize) + " bytes of data");
  Entry entry{listed->type, listed->shape, dataOffset + begin, static_cast<uint64_t>(end - begin)};
  if (entry.shape.size() > SLUICE_MAX_RANK)
    reject(name + " has rank " + std::to_string(entry.shape.size()) + ", but the limit is " +
           std::to_string(SLUICE_MAX_RANK));
  std::optional<DLDataType> dtype = typeNamed(entry.type);
  std::optional<size_t> size = dtype ? checkedByteSize(*dtype, entry.shape) : entry.size;
  if (!size)
    reject(json(entry.shape).dump() + " is not a possible shape for " + name);
  if (*size != entry.size)
    reject(name + " is " + entry.type + json(entry.shape).dump() + " and takes " +
           std::to_string(*size) + " bytes, but the file holds " + std::to_string(entry.size) +
           " for it");
  return entry;
}

DLDataType SafetensorsIndex::typeOf(const std::string &key) const {
  std::string type = find(key).type;
  std::optional<DLDataType> dtype = typeNamed(type);
  if (!dtype)
    reject("'" + printable(key) + "' has type " + printable(type) + ", which is not supported");
  return *dtype;
}

int SafetensorsIndex::packedBitsOf(const std::string &key) const {
  auto field = metadata.find(bitsFieldOf(key));
  // The metadata may be stale, since tools keep it when they replace tensors. So it counts only for
  // a tensor of bytes.
  if (field == metadata.end() || find(key).type != "U8")
    return 0;
  if (field->second != "8" && field->second != "4")
    reject("'" + printable(field->first) + "' in the metadata must be 8 or 4, but is '" +
           printable(field->second) + "'");
  return std::stoi(field->second);
}

std::optional<DLDataType> SafetensorsIndex::typeNamed(std::string_view name) {
  for (const ElementType &type : elementTypes)
    if (type.safetensors == name)
      return type.dtype;
  return std::nullopt;
}

std::string SafetensorsIndex::nameOf(DLDataType dtype) {
  for (const ElementType &type : elementTypes)
    if (type.dtype.code == dtype.code && type.dtype.bits == dtype.bits)
      return std::string(type.safetensors);
  throw Error("a .safetensors file cannot hold DLPack type code " + std::to_string(dtype.code));
}

} // namespace sluice
