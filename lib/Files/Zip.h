// The zip format, as far as NumPy writes it. Debian's minizip misreads members past 2 GB, and
// libzip does not tell where a member's bytes are, so neither could map a large table.
#pragma once

#include "Files/MappedFile.h"

namespace sluice {

struct ZipMember {
  llvm::StringRef name;
  uint16_t flags, method;
  uint32_t checksum;
  uint64_t size, packedSize, headerOffset;
};

bool isZip(const MappedFile &file);
std::vector<ZipMember> listZip(const MappedFile &file);

/// The bytes of a member, as a file with this name. They are compared with their checksum, and a
/// stored one is mapped. A deflated one that does not start with `magic` takes no memory, and comes
/// back empty.
MappedFile openZipMember(const MappedFile &file, const ZipMember &member, const std::string &name,
                         llvm::StringRef magic);

} // namespace sluice
