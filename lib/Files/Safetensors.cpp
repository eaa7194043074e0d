#include "Files/Safetensors.h"

#include "llvm/Support/Endian.h"
#include "llvm/Support/JSON.h"

using namespace llvm;

namespace sluice {

Tensor Safetensors::read(const std::string &key) const {
  SafetensorsIndex::Entry entry = index.find(key);
  Tensor tensor =
      file.tensorAt(file.bytes().substr(entry.offset, entry.size), index.typeOf(key), entry.shape);
  tensor.packedBits = index.packedBitsOf(key);
  return tensor;
}

/// Sizes that are multiples of more come first, up to that of a cache line.
static auto rankInFile(const std::string &name, uint64_t size) {
  return std::pair(-std::min(countr_zero(size), 6), StringRef(name));
}

std::string Safetensors::header(std::vector<Planned> &tensors,
                                const std::map<std::string, std::string> &metadata) {
  std::ranges::sort(tensors, {},
                    [](const Planned &each) { return rankInFile(each.name, each.entry.size); });
  json::Object entries;
  json::Object fields;
  for (const auto &[field, value] : metadata)
    fields[field] = value;
  if (!fields.empty())
    entries["__metadata__"] = std::move(fields);
  uint64_t offset = 0;
  for (const auto &[name, entry] : tensors) {
    uint64_t begin = std::exchange(offset, offset + entry.size);
    entries[name] = json::Object{
        {"dtype", entry.type}, {"shape", entry.shape}, {"data_offsets", {begin, offset}}};
  }
  std::string text(8, '\0');
  raw_string_ostream(text) << json::Value(std::move(entries));
  text.resize(alignTo(text.size(), 64), ' ');
  support::endian::write64le(text.data(), text.size() - 8);
  return text;
}

std::string Safetensors::header(std::vector<NamedTensor> &tensors,
                                std::map<std::string, std::string> metadata) {
  std::ranges::sort(tensors, {}, [](const NamedTensor &each) {
    return rankInFile(each.name, each.tensor.byteSize());
  });
  std::vector<Planned> planned;
  planned.reserve(tensors.size());
  for (const auto &[name, tensor] : tensors) {
    planned.push_back(
        {name, {SafetensorsIndex::nameOf(tensor.dtype), tensor.shape, 0, tensor.byteSize()}});
    if (tensor.packedBits != 0)
      metadata[SafetensorsIndex::bitsFieldOf(name)] = std::to_string(tensor.packedBits);
  }
  return header(planned, metadata);
}

} // namespace sluice
