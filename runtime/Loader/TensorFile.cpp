#include "Loader/Memory.h"
#include "Loader/OpenFile.h"

#include "sluice/tables.h"

namespace sluice {

TensorFile::TensorFile(const std::string &path) : file(std::make_shared<OpenFile>(path)) {}

std::vector<std::string> TensorFile::names() const { return file->index.keys(); }

bool TensorFile::contains(const std::string &name) const { return file->index.contains(name); }

const std::map<std::string, std::string> &TensorFile::metadata() const {
  return file->index.metadata;
}

SharedTensor TensorFile::open(const std::string &name, Placement placement) const {
  struct Owner {
    std::vector<int64_t> shape;
    std::shared_ptr<char> memory;
    DLTensor tensor;
  };
  DLDataType dtype = file->index.typeOf(name);
  SafetensorsIndex::Entry entry = file->index.find(name);
  auto owner = std::make_shared<Owner>();
  owner->shape = entry.shape;
  if (placement == Placement::Mapped && entry.offset % (dtype.bits / 8) == 0) {
    owner->memory = {file->mapping, file->mapping.get() + entry.offset};
  } else {
    owner->memory = allocateTensorMemory(entry.size);
    if (!owner->memory)
      throw Error("cannot allocate " + std::to_string(entry.size) + " bytes for '" + name + "'");
    file->read(entry.offset, entry.size, owner->memory.get());
  }
  owner->tensor = sluice_tensor(owner->memory.get(), dtype.code, dtype.bits,
                                static_cast<int32_t>(entry.shape.size()), owner->shape.data());
  if (int bits = file->index.packedBitsOf(name))
    owner->tensor.device.device_id = SLUICE_PACKED_TAG(bits);
  return {owner, &owner->tensor};
}

} // namespace sluice
