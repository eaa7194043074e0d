#include "Files/MappedFile.h"
#include "Fail.h"

#include "llvm/Support/FileSystem.h"
#include "llvm/Support/MemoryBuffer.h"

using namespace llvm;

namespace sluice {

MappedFile::MappedFile(const std::string &path) : path(path) {
  if (sys::fs::get_file_type(path) == sys::fs::file_type::character_file)
    reject("it is a device, which may never end");
  auto file = MemoryBuffer::getFile(path, /*IsText=*/false, /*RequiresNullTerminator=*/false);
  orFail(file.getError(), "read " + path);
  contents = (*file)->getBuffer();
  owner = std::shared_ptr(std::move(*file));
}

void MappedFile::reject(const Twine &reason) const { fail(path + ": " + reason); }

Tensor MappedFile::tensorAt(StringRef bytes, DLDataType dtype, std::vector<int64_t> shape) const {
  if (shape.size() > SLUICE_MAX_RANK)
    reject("the rank is " + Twine(shape.size()) + ", but the limit is " + Twine(SLUICE_MAX_RANK));
  std::string type = typeName(dtype).str() + shapeText(shape);
  std::optional<size_t> size = checkedByteSize(dtype, shape);
  if (!size)
    reject(type + " is not a possible shape");
  if (bytes.size() != *size)
    reject(type + " takes " + Twine(*size) + " bytes, but the file holds " + Twine(bytes.size()) +
           " for it");
  return {dtype, std::move(shape), const_cast<char *>(bytes.data()), owner};
}

} // namespace sluice
