#include "Files/Npz.h"
#include "Files/Npy.h"
#include "Loader/Headers.h"

#include "llvm/ADT/STLExtras.h"

using namespace llvm;

namespace sluice {

Npz::Npz(const MappedFile &file) : file(file) {
  for (const ZipMember &member : listZip(file)) {
    if (member.name.ends_with("data.pkl"))
      file.reject(
          "it is a pickle from torch.save, which is never loaded; save a .safetensors file");
    if (StringRef key = member.name; key.consume_back(".npy"))
      members[key.str()] = member;
  }
}

std::vector<std::string> Npz::keys() const {
  auto names = make_first_range(members);
  return {names.begin(), names.end()};
}

Tensor Npz::read(const std::string &key) const {
  auto found = members.find(key);
  if (found == members.end())
    file.reject(describeAbsent(key, keys()));
  MappedFile member =
      openZipMember(file, found->second, file.name() + ":" + printable(key), npyMagic);
  if (!isNpy(member))
    member.reject("it is not a .npy file");
  return readNpy(member);
}

} // namespace sluice
