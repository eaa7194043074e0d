#include "Files/Npy.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Endian.h"
#include "llvm/Support/MathExtras.h"
#include "llvm/Support/raw_ostream.h"

#include <cstring>

using namespace llvm;

namespace sluice {
namespace {

/// NumPy's own are under a kilobyte.
constexpr size_t maxNpyHeaderBytes = 1 << 20;

struct Header {
  std::optional<StringRef> type;
  std::optional<bool> isFortranOrder;
  std::optional<std::vector<int64_t>> shape;
};

/// Reads the Python dictionary at the start of the file.
class HeaderParser {
public:
  HeaderParser(const MappedFile &file, StringRef text) : file(file), rest(text) {}

  Header parse() {
    Header header;
    expect("{");
    while (!take("}")) {
      StringRef key = parseString();
      expect(":");
      if (key == "descr" && take("["))
        file.reject("arrays of records are not supported");
      if (key == "descr")
        header.type = parseString();
      else if (key == "shape")
        header.shape = parseShape();
      else if (key == "fortran_order")
        header.isFortranOrder = parseBool();
      else
        file.reject("the .npy header has an unknown key");
      take(",");
    }
    return header;
  }

private:
  bool take(StringRef token) {
    rest = rest.ltrim();
    return rest.consume_front(token);
  }

  void expect(StringRef token) {
    if (!take(token))
      file.reject("the .npy header is malformed: expected " + token);
  }

  bool parseBool() {
    if (take("True"))
      return true;
    expect("False");
    return false;
  }

  StringRef parseString() {
    StringRef quote = take("\"") ? "\"" : "'";
    if (quote == "'")
      expect(quote);
    StringRef text = rest.take_front(rest.find(quote));
    rest = rest.drop_front(text.size());
    expect(quote);
    return text;
  }

  std::vector<int64_t> parseShape() {
    std::vector<int64_t> shape;
    expect("(");
    while (!take(")")) {
      if (rest.consumeInteger(10, shape.emplace_back()) || shape.back() < 0)
        file.reject("the .npy header is malformed: expected a size of 0 or more");
      take("L"); // Python 2 marked its long integers.
      take(",");
    }
    return shape;
  }

  const MappedFile &file;
  StringRef rest;
};

DLDataType parseType(const MappedFile &file, StringRef type) {
  StringRef code = type.ltrim("<>|=");
  for (const ElementType &names : elementTypes)
    if (StringRef(names.numpy) == code)
      return names.dtype;
  if (code.starts_with("O"))
    file.reject("it holds pickled Python objects, which are never loaded");
  std::string shown;
  raw_string_ostream out(shown);
  printEscapedString(type.take_front(32), out);
  file.reject("the NumPy type '" + shown + "' is not supported");
}

Tensor toNativeLayout(const Tensor &stored, bool isFortranOrder, bool isBigEndian) {
  Tensor result = Tensor::allocate(stored.dtype, stored.shape);
  size_t size = stored.dtype.bits / 8, rank = stored.shape.size();
  std::vector<size_t> strides(rank, size);
  for (size_t axis = 1; axis < rank; ++axis)
    strides[axis] = strides[axis - 1] * stored.shape[axis - 1];
  for (size_t target = 0, end = stored.byteSize(); target < end; target += size) {
    size_t source = isFortranOrder ? 0 : target;
    for (size_t axis = rank, left = target / size; isFortranOrder && axis-- > 0;) {
      source += left % stored.shape[axis] * strides[axis];
      left /= stored.shape[axis];
    }
    std::memcpy(result.data + target, stored.data + source, size);
    if (isBigEndian)
      std::reverse(result.data + target, result.data + target + size);
  }
  return result;
}

} // namespace

bool isNpy(const MappedFile &file) { return file.bytes().starts_with(npyMagic); }

Tensor readNpy(const MappedFile &file) {
  StringRef rest = file.bytes().drop_front(npyMagic.size());
  if (rest.size() < 6)
    file.reject("the .npy header is cut short");
  int version = static_cast<uint8_t>(rest[0]);
  if (version < 1 || version > 3)
    file.reject(".npy version " + Twine(version) + " is not supported");
  const char *length = rest.begin() + 2;
  size_t headerSize =
      version == 1 ? support::endian::read16le(length) : support::endian::read32le(length);
  rest = rest.drop_front(version == 1 ? 4 : 6);
  if (headerSize > maxNpyHeaderBytes)
    file.reject("the .npy header claims " + Twine(headerSize) + " bytes, but the limit is " +
                Twine(maxNpyHeaderBytes));
  if (rest.size() < headerSize)
    file.reject("the .npy header is cut short");

  Header header = HeaderParser(file, rest.take_front(headerSize)).parse();
  if (!header.type || !header.isFortranOrder || !header.shape)
    file.reject("the .npy header lacks 'descr', 'fortran_order' or 'shape'");
  Tensor stored =
      file.tensorAt(rest.drop_front(headerSize), parseType(file, *header.type), *header.shape);
  bool transposes = *header.isFortranOrder && stored.shape.size() > 1;
  bool isBigEndian = header.type->starts_with(">");
  return transposes || isBigEndian ? toNativeLayout(stored, transposes, isBigEndian) : stored;
}

std::string npyHeader(const Tensor &tensor) {
  std::string text = (tensor.dtype.bits == 8 ? "{'descr': '|" : "{'descr': '<") +
                     std::string(namesOf(tensor.dtype).numpy) +
                     "', 'fortran_order': False, 'shape': (";
  for (int64_t extent : tensor.shape)
    text += std::to_string(extent) + ", ";
  text += "), }";
  constexpr size_t prefixSize = npyMagic.size() + 4;
  text.resize(alignTo(prefixSize + text.size() + 1, 64) - prefixSize - 1, ' ');
  text += '\n';
  char versionAndSize[4] = {1, 0};
  support::endian::write16le(versionAndSize + 2, text.size());
  return npyMagic.str() + std::string(versionAndSize, 4) + text;
}

} // namespace sluice
