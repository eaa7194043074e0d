#include "Files/MappedFile.h"
#include "Fail.h"

using namespace llvm;

namespace sluice {

MappedFile::MappedFile(const std::string &path) : path(path) {
  auto file = MemoryBuffer::getFile(path, /*IsText=*/false, /*RequiresNullTerminator=*/false);
  orFail(file.getError(), "read " + path);
  buffer = std::move(*file);
}

void MappedFile::reject(const Twine &reason) const { fail(path + ": " + reason); }

Tensor MappedFile::tensorAt(StringRef contents, DLDataType dtype,
                            std::vector<int64_t> shape) const {
  if (shape.size() > SLUICE_MAX_RANK)
    reject("the rank is " + Twine(shape.size()) + ", but the limit is " + Twine(SLUICE_MAX_RANK));
  std::string type = typeName(dtype).str() + shapeText(shape);
  std::optional<size_t> size = checkedByteSize(dtype, shape);
  if (!size)
    reject(type + " is not a possible shape");
  if (contents.size() != *size)
    reject(type + " takes " + Twine(*size) + " bytes, but the file holds " +
           Twine(contents.size()) + " for it");
  Tensor mapped{dtype, std::move(shape), const_cast<char *>(contents.data()), buffer};
  return reinterpret_cast<uintptr_t>(mapped.data) % (dtype.bits / 8) == 0 ? mapped : mapped.copy();
}

} // namespace sluice
