#include "Files/Zip.h"

#include "llvm/Support/Endian.h"

#include <zlib.h>

using namespace llvm;

namespace sluice {
namespace {

constexpr StringLiteral memberMark = "PK\3\4", listingMark = "PK\1\2", endMark = "PK\5\6",
                        largeEndMark = "PK\6\6", locatorMark = "PK\6\7";
/// Deflate cannot shrink anything further, so a larger claim is refused before it takes memory.
constexpr uint64_t maxDeflation = 1032;

void require(const MappedFile &file, bool holds) {
  if (!holds)
    file.reject("the zip archive is damaged or cut short");
}

/// Reads fields in turn, never past the end.
class Fields {
public:
  Fields(const MappedFile &file, StringRef bytes) : file(file), rest(bytes) {}
  /// From a record that must have this mark.
  Fields(const MappedFile &file, uint64_t offset, StringRef mark)
      : Fields(file, file.bytes().substr(offset)) {
    expect(mark);
  }

  void expect(StringRef mark) { require(file, rest.consume_front(mark)); }
  bool empty() const { return rest.empty(); }

  StringRef bytes(uint64_t count) {
    require(file, count <= rest.size());
    return std::exchange(rest, rest.drop_front(count)).take_front(count);
  }

  /// After skipping `before` bytes.
  template <typename Integer>
  Integer next(size_t before = 0) {
    const char *place = bytes(before + sizeof(Integer)).data() + before;
    return support::endian::read<Integer>(place, endianness::little);
  }

private:
  const MappedFile &file;
  StringRef rest;
};

ZipMember readListing(const MappedFile &file, Fields &fields) {
  ZipMember member;
  fields.expect(listingMark);
  member.flags = fields.next<uint16_t>(4);
  member.method = fields.next<uint16_t>();
  member.checksum = fields.next<uint32_t>(4);
  member.packedSize = fields.next<uint32_t>();
  member.size = fields.next<uint32_t>();
  auto nameSize = fields.next<uint16_t>(), extraSize = fields.next<uint16_t>(),
       commentSize = fields.next<uint16_t>();
  member.headerOffset = fields.next<uint32_t>(8);
  member.name = fields.bytes(nameSize);
  // Extra field 1 holds, in this order, the numbers that did not fit.
  for (Fields extras(file, fields.bytes(extraSize)); !extras.empty();) {
    bool holdsLarge = extras.next<uint16_t>() == 1;
    Fields extra(file, extras.bytes(extras.next<uint16_t>()));
    for (uint64_t *number : {&member.size, &member.packedSize, &member.headerOffset})
      if (holdsLarge && *number == UINT32_MAX)
        *number = extra.next<uint64_t>();
  }
  fields.bytes(commentSize);
  return member;
}

/// Fills `target`, and returns false if the stream ends or fails first.
bool inflateInto(StringRef packed, MutableArrayRef<char> target) {
  z_stream stream{};
  if (inflateInit2(&stream, -MAX_WBITS) != Z_OK)
    throw std::bad_alloc();
  constexpr uint64_t maxStep = 1 << 30;
  for (int status = Z_OK; status == Z_OK && stream.total_out < target.size();) {
    stream.next_in = const_cast<Bytef *>(packed.bytes_begin()) + stream.total_in;
    stream.avail_in = std::min(packed.size() - stream.total_in, maxStep);
    stream.next_out = reinterpret_cast<Bytef *>(target.data()) + stream.total_out;
    stream.avail_out = std::min(target.size() - stream.total_out, maxStep);
    status = inflate(&stream, Z_NO_FLUSH);
  }
  bool isFull = stream.total_out == target.size();
  inflateEnd(&stream);
  return isFull;
}

} // namespace

bool isZip(const MappedFile &file) {
  return file.bytes().starts_with(memberMark) || file.bytes().starts_with(endMark);
}

std::vector<ZipMember> listZip(const MappedFile &file) {
  constexpr size_t endSize = 22, locatorSize = 20;
  StringRef tail = file.bytes().take_back(endSize + UINT16_MAX);
  size_t inTail = tail.drop_back(std::min(tail.size(), endSize - endMark.size())).rfind(endMark);
  require(file, inTail != StringRef::npos);
  uint64_t end = file.bytes().size() - tail.size() + inTail;
  Fields summary(file, end, endMark);
  uint64_t count = summary.next<uint16_t>(6), start = summary.next<uint32_t>(4);
  if (end >= locatorSize && file.bytes().substr(end - locatorSize).starts_with(locatorMark)) {
    Fields large(file, Fields(file, end - locatorSize, locatorMark).next<uint64_t>(4),
                 largeEndMark);
    count = large.next<uint64_t>(28);
    start = large.next<uint64_t>(8);
  }
  std::vector<ZipMember> members;
  for (Fields listings(file, file.bytes().substr(start)); members.size() < count;)
    members.push_back(readListing(file, listings));
  return members;
}

MappedFile openZipMember(const MappedFile &file, const ZipMember &member, const std::string &name,
                         StringRef magic) {
  Fields header(file, member.headerOffset, memberMark);
  size_t nameSize = header.next<uint16_t>(22), extraSize = header.next<uint16_t>();
  header.bytes(nameSize + extraSize);
  MappedFile packed = file.part(name, header.bytes(member.packedSize));
  if ((member.flags & 1) != 0)
    packed.reject("it is encrypted");
  auto checked = [&](const MappedFile &contents) {
    if (crc32_z(0, contents.bytes().bytes_begin(), contents.bytes().size()) != member.checksum)
      contents.reject("it is damaged: its checksum does not match");
    return contents;
  };
  if (member.method == 0)
    return checked(packed);
  if (member.method != Z_DEFLATED)
    packed.reject("it is compressed, but not by deflate as NumPy does it");

  require(file, member.size <= maxDeflation * member.packedSize);
  std::string start(magic.size(), '\0');
  if (!inflateInto(packed.bytes(), {start.data(), start.size()}) || start != magic)
    return file.part(name, {});
  Tensor whole = Tensor::allocate({kDLUInt, 8, 1}, {static_cast<int64_t>(member.size)});
  require(file, inflateInto(packed.bytes(), {whole.data, member.size}));
  return checked({name, whole.bytes(), whole.owner});
}

} // namespace sluice
