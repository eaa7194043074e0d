#include "Files/Archive.h"
#include "Files/Npy.h"
#include "Files/Npz.h"
#include "Files/Safetensors.h"
#include "Files/Shards.h"

namespace sluice {

std::unique_ptr<Archive> Archive::open(const MappedFile &file) {
  if (isNpy(file))
    return nullptr;
  // The length of a header may look like the mark of a zip archive, whose version is never 0.
  if (isZip(file) && !file.bytes().substr(4).starts_with(llvm::StringRef("\0\0\0\0{", 5)))
    return std::make_unique<Npz>(file);
  if (SafetensorsIndex::isShardIndex(file.bytes()))
    return std::make_unique<Shards>(file);
  if (SafetensorsIndex::recognizes(file.bytes()))
    return std::make_unique<Safetensors>(file);
  return nullptr;
}

} // namespace sluice
