#include "Files/Safetensors.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Endian.h"

using namespace llvm;

namespace sluice {
namespace {

/// The format's own limit.
constexpr uint64_t maxHeaderBytes = 100'000'000;
/// The format needs three levels, and the JSON parser recurses.
constexpr int maxNesting = 32;

bool nestsTooDeeply(StringRef json) {
  int depth = 0;
  bool inString = false;
  for (size_t at = 0; at < json.size() && depth <= maxNesting; ++at) {
    char character = json[at];
    if (inString && character == '\\')
      ++at;
    else if (character == '"')
      inString = !inString;
    else if (!inString)
      depth += StringRef("[{").count(character) - StringRef("]}").count(character);
  }
  return depth > maxNesting;
}

std::string listSome(ArrayRef<std::string> keys) {
  constexpr size_t shown = 4;
  std::string text;
  raw_string_ostream out(text);
  interleaveComma(keys.take_front(shown), out,
                  [&](StringRef key) { printEscapedString(key.take_front(80), out); });
  if (keys.size() > shown)
    out << " and " << keys.size() - shown << " more";
  return keys.empty() ? "none" : text;
}

} // namespace

bool Safetensors::recognizes(const MappedFile &file) {
  return file.bytes().substr(8).starts_with("{");
}

Safetensors::Safetensors(MappedFile mapped) : file(std::move(mapped)) {
  StringRef rest = file.bytes().drop_front(8);
  uint64_t headerSize = support::endian::read64le(file.bytes().begin());
  if (headerSize > rest.size() || headerSize > maxHeaderBytes)
    file.reject("the header claims " + Twine(headerSize) + " bytes, but " +
                (headerSize > rest.size() ? "the file has " + std::to_string(rest.size()) + " more"
                                          : "the limit is " + std::to_string(maxHeaderBytes)));
  if (nestsTooDeeply(rest.take_front(headerSize)))
    file.reject("the header nests more than " + Twine(maxNesting) + " levels deep");
  Expected<json::Value> parsed = json::parse(rest.take_front(headerSize));
  if (!parsed)
    file.reject("the header is not JSON: " + toString(parsed.takeError()));
  index = std::move(*parsed->getAsObject());
  index.erase("__metadata__");
  data = rest.drop_front(headerSize);
}

std::vector<std::string> Safetensors::keys() const {
  std::vector<std::string> names;
  for (const auto &[key, value] : index)
    names.push_back(key.str());
  sort(names);
  return names;
}

Tensor Safetensors::read(StringRef key) const {
  const json::Value *entry = index.get(key);
  if (!entry) {
    std::vector<std::string> nearest = keys();
    auto rank = [&](StringRef other) {
      return std::pair(key.edit_distance(other, true, 64), other);
    };
    sort(nearest, [&](StringRef lhs, StringRef rhs) { return rank(lhs) < rank(rhs); });
    file.reject("there is no tensor '" + key + "'; it has " + listSome(nearest));
  }
  std::string type;
  std::vector<int64_t> shape;
  std::vector<uint64_t> offsets;
  json::Path::Root root;
  json::ObjectMapper fields(*entry, root);
  if (!fields || !fields.map("dtype", type) || !fields.map("shape", shape) ||
      !fields.map("data_offsets", offsets) || offsets.size() != 2)
    file.reject("'" + key + "' needs a dtype, a shape and two data_offsets");
  if (offsets[0] > offsets[1] || offsets[1] > data.size())
    file.reject("'" + key + "' claims bytes " + Twine(offsets[0]) + " to " + Twine(offsets[1]) +
                ", but the file has " + Twine(data.size()) + " bytes of data");
  for (const TypeNames &names : allTypeNames())
    if (names.safetensors == type)
      return file.tensorAt(data.slice(offsets[0], offsets[1]), names.dtype, std::move(shape));
  file.reject("'" + key + "' has type " + listSome(type) + ", which is not supported");
}

std::string Safetensors::header(std::vector<NamedTensor> &tensors) {
  sort(tensors, [](const NamedTensor &lhs, const NamedTensor &rhs) {
    return std::tie(rhs.tensor.dtype.bits, lhs.name) < std::tie(lhs.tensor.dtype.bits, rhs.name);
  });
  json::Object entries;
  uint64_t offset = 0;
  for (const auto &[name, tensor] : tensors) {
    uint64_t begin = std::exchange(offset, offset + tensor.byteSize());
    entries[name] = json::Object{{"dtype", namesOf(tensor.dtype).safetensors},
                                 {"shape", tensor.shape},
                                 {"data_offsets", {begin, offset}}};
  }
  std::string text(8, '\0');
  raw_string_ostream(text) << json::Value(std::move(entries));
  text.resize(alignTo(text.size(), 64), ' ');
  support::endian::write64le(text.data(), text.size() - 8);
  return text;
}

} // namespace sluice
