#include "Loader/SafetensorsIndex.h"
#include "Loader/Memory.h"

#include "sluice/error.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <cstring>

namespace sluice {
namespace {

using nlohmann::json;

/// The format's own limit.
constexpr uint64_t maxHeaderBytes = 100'000'000;
/// The format needs three levels.
constexpr int maxNesting = 32;

constexpr std::pair<std::string_view, DLDataType> typeNames[] = {
    {"F16", {kDLFloat, 16, 1}},      {"BF16", {kDLBfloat, 16, 1}}, {"F32", {kDLFloat, 32, 1}},
    {"F64", {kDLFloat, 64, 1}},      {"I8", {kDLInt, 8, 1}},       {"U8", {kDLUInt, 8, 1}},
    {"I16", {kDLInt, 16, 1}},        {"U16", {kDLUInt, 16, 1}},    {"I32", {kDLInt, 32, 1}},
    {"U32", {kDLUInt, 32, 1}},       {"I64", {kDLInt, 64, 1}},     {"U64", {kDLUInt, 64, 1}},
    {"BOOL", {SLUICE_DL_BOOL, 8, 1}}};

bool nestsTooDeeply(std::string_view text) {
  int depth = 0;
  bool inString = false;
  for (size_t at = 0; at < text.size() && depth <= maxNesting; ++at) {
    char character = text[at];
    if (inString && character == '\\')
      ++at;
    else if (character == '"')
      inString = !inString;
    else if (!inString)
      depth += (character == '[' || character == '{') - (character == ']' || character == '}');
  }
  return depth > maxNesting;
}

/// Short, and on one line.
std::string shown(const std::string &text, size_t most = 80) {
  std::string line = text.substr(0, most);
  std::ranges::replace_if(line, [](unsigned char each) { return each < ' '; }, '?');
  return line;
}

/// The first few, those that start and end as `wanted` does first.
std::string listNearest(std::vector<std::string> keys, const std::string &wanted) {
  constexpr size_t most = 4;
  auto likeness = [&](const std::string &key) {
    return (std::ranges::mismatch(key, wanted).in1 - key.begin()) +
           (std::mismatch(key.rbegin(), key.rend(), wanted.rbegin(), wanted.rend()).first -
            key.rbegin());
  };
  std::ranges::stable_sort(keys, std::greater(), likeness);
  std::string text = keys.empty() ? "none" : "";
  for (size_t number = 0; number < std::min(keys.size(), most); ++number)
    text += (number ? ", " : "") + shown(keys[number]);
  return keys.size() > most ? text + " and " + std::to_string(keys.size() - most) + " more" : text;
}

bool holdsIntegers(const json &entry, const char *field) {
  return entry.contains(field) && entry[field].is_array() &&
         std::ranges::all_of(entry[field], std::mem_fn(&json::is_number_integer));
}

} // namespace

bool SafetensorsIndex::recognizes(std::string_view file) {
  return file.size() > 8 && file[8] == '{';
}

SafetensorsIndex::SafetensorsIndex(std::string name, std::string_view file)
    : path(std::move(name)) {
  if (file.empty())
    reject("the file is empty");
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
  if (nestsTooDeeply(file.substr(0, headerSize)))
    reject("the header nests more than " + std::to_string(maxNesting) + " levels deep");
  // The parser would take one for the end.
  if (file.substr(0, headerSize).find('\0') != std::string_view::npos)
    reject("the header is not JSON: it has a zero byte");
  json header;
  try {
    header = json::parse(file.substr(0, headerSize));
  } catch (const json::exception &error) {
    reject("the header is not JSON: " + shown(std::strchr(error.what(), ' ') + 1, 200));
  }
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
  std::string name = "'" + shown(key) + "'";
  auto found = entries.find(key);
  if (found == entries.end())
    reject("there is no tensor " + name + "; it has " + listNearest(keys(), key));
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
    reject("'" + shown(key) + "' has type " + shown(type) + ", which is not supported");
  return *dtype;
}

std::optional<DLDataType> SafetensorsIndex::typeNamed(std::string_view name) {
  for (auto [own, dtype] : typeNames)
    if (own == name)
      return dtype;
  return std::nullopt;
}

std::string SafetensorsIndex::nameOf(DLDataType dtype) {
  for (auto [name, own] : typeNames)
    if (own.code == dtype.code && own.bits == dtype.bits)
      return std::string(name);
  throw Error("a .safetensors file cannot hold DLPack type code " + std::to_string(dtype.code));
}

} // namespace sluice
