#include "Files/Npz.h"
#include "Files/Npy.h"
#include "Loader/Headers.h"

#include "llvm/ADT/STLExtras.h"

#include <minizip/unzip.h>

using namespace llvm;

namespace sluice {
namespace {

/// Deflate cannot shrink anything further, so a larger claim is refused before it takes memory.
constexpr uint64_t maxDeflation = 1032;

/// minizip, reading from the file's bytes.
class Zip {
public:
  explicit Zip(const MappedFile &file) : file(file) {
    zlib_filefunc64_def access{
        .zopen64_file = [](void *self, const void *, int) { return self; },
        .zread_file = [](void *self, void *, void *target,
                         uLong count) { return static_cast<Zip *>(self)->take(target, count); },
        .zwrite_file = nullptr,
        .ztell64_file = [](void *self, void *) { return static_cast<Zip *>(self)->position; },
        .zseek64_file = [](void *self, void *, ZPOS64_T offset,
                           int origin) { return static_cast<Zip *>(self)->seek(offset, origin); },
        .zclose_file = [](void *, void *) { return 0; },
        .zerror_file = [](void *, void *) { return 0; },
        .opaque = this};
    handle.reset(unzOpen2_64("", &access));
    check(handle ? UNZ_OK : UNZ_BADZIPFILE);
  }
  Zip(const Zip &) = delete;

  unzFile get() const { return handle.get(); }

  void check(int status) const {
    if (status != UNZ_OK)
      file.reject("the zip archive is damaged or cut short");
  }

private:
  uLong take(void *target, uLong count) {
    StringRef part = file.bytes().substr(position, count);
    std::ranges::copy(part, static_cast<char *>(target));
    position += part.size();
    return part.size();
  }

  long seek(ZPOS64_T offset, int origin) {
    ZPOS64_T size = file.bytes().size();
    ZPOS64_T base = origin == ZLIB_FILEFUNC_SEEK_SET   ? 0
                    : origin == ZLIB_FILEFUNC_SEEK_CUR ? position
                                                       : size;
    if (offset > size - base)
      return -1;
    position = base + offset;
    return 0;
  }

  const MappedFile &file;
  ZPOS64_T position = 0;
  std::unique_ptr<void, int (*)(unzFile)> handle{nullptr, unzClose};
};

MappedFile inflateMember(const Zip &zip, const std::string &name, uint64_t size) {
  Tensor bytes = Tensor::allocate({kDLUInt, 8, 1}, {static_cast<int64_t>(size)});
  constexpr uint64_t maxRead = 1 << 30;
  for (uint64_t done = 0; done < size;) {
    int count = unzReadCurrentFile(zip.get(), bytes.data + done, std::min(size - done, maxRead));
    zip.check(count > 0 ? UNZ_OK : UNZ_BADZIPFILE);
    done += count;
  }
  // This compares the checksum.
  zip.check(unzCloseCurrentFile(zip.get()));
  return {name, bytes.bytes(), bytes.owner};
}

} // namespace

bool Npz::recognizes(const MappedFile &file) {
  return file.bytes().starts_with("PK\x03\x04") || file.bytes().starts_with("PK\x05\x06");
}

Npz::Npz(const MappedFile &file) : file(file) {
  // An archive that starts with its end has no members, which minizip takes for damage.
  if (file.bytes().starts_with("PK\x05\x06"))
    return;
  Zip zip(file);
  unz_global_info64 whole;
  zip.check(unzGetGlobalInfo64(zip.get(), &whole));
  std::string name(UINT16_MAX, '\0');
  for (uint64_t number = 0; number < whole.number_entry; ++number) {
    unz_file_info64 info;
    unz64_file_pos place;
    zip.check(number == 0 ? unzGoToFirstFile(zip.get()) : unzGoToNextFile(zip.get()));
    zip.check(unzGetCurrentFileInfo64(zip.get(), &info, name.data(), name.size(), nullptr, 0,
                                      nullptr, 0));
    zip.check(unzGetFilePos64(zip.get(), &place));
    StringRef key(name.data(), info.size_filename);
    if (key.ends_with("data.pkl"))
      file.reject(
          "it is a pickle from torch.save, which is never loaded; save a .safetensors file");
    if (key.consume_back(".npy"))
      members[key.str()] = {place.pos_in_zip_directory, place.num_of_file};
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
  Zip zip(file);
  unz64_file_pos place{found->second.offset, found->second.number};
  unz_file_info64 info;
  zip.check(unzGoToFilePos64(zip.get(), &place));
  zip.check(unzGetCurrentFileInfo64(zip.get(), &info, nullptr, 0, nullptr, 0, nullptr, 0));
  if ((info.flag & 1) != 0)
    file.reject("'" + shown(key) + "' is encrypted");
  bool isStored = info.compression_method == 0;
  if (!isStored && info.compression_method != Z_DEFLATED)
    file.reject("'" + shown(key) + "' is compressed, but not by deflate as NumPy does it");
  zip.check(unzOpenCurrentFile(zip.get()));
  StringRef packed =
      file.bytes().substr(unzGetCurrentFileZStreamPos64(zip.get()), info.compressed_size);
  bool isPossible = packed.size() == info.compressed_size &&
                    info.uncompressed_size <= maxDeflation * packed.size();
  zip.check(isPossible ? UNZ_OK : UNZ_BADZIPFILE);

  std::string name = file.name() + ":" + shown(key);
  MappedFile member =
      isStored ? file.part(name, packed) : inflateMember(zip, name, info.uncompressed_size);
  if (!isNpy(member))
    member.reject("it is not a .npy file");
  return readNpy(member);
}

} // namespace sluice
