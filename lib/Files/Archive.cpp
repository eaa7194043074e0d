#include "Files/Archive.h"
#include "Files/Npy.h"
#include "Files/Npz.h"
#include "Files/Safetensors.h"
#include "Files/Shards.h"

namespace sluice {

std::unique_ptr<Archive> Archive::open(const MappedFile &file) {
  if (isNpy(file))
    return nullptr;
  if (Npz::recognizes(file))
    return std::make_unique<Npz>(file);
  if (SafetensorsIndex::isShardIndex(file.bytes()))
    return std::make_unique<Shards>(file);
  if (SafetensorsIndex::recognizes(file.bytes()))
    return std::make_unique<Safetensors>(file);
  return nullptr;
}

} // namespace sluice
