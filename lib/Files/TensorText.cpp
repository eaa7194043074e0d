#include "Files/TensorText.h"
#include "Fail.h"

#include "llvm/ADT/APFloat.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Format.h"

#include <cstring>

using namespace llvm;

namespace sluice {
namespace {

/// Null for an integer or a bool.
const fltSemantics *floatFormatOf(DLDataType dtype) {
  if (dtype.code == kDLBfloat)
    return &APFloat::BFloat();
  if (dtype.code != kDLFloat)
    return nullptr;
  if (dtype.bits == 16)
    return &APFloat::IEEEhalf();
  return dtype.bits == 32 ? &APFloat::IEEEsingle() : &APFloat::IEEEdouble();
}

std::optional<uint64_t> parseElement(StringRef text, DLDataType dtype) {
  if (const fltSemantics *format = floatFormatOf(dtype)) {
    APFloat value(*format);
    if (errorToBool(value.convertFromString(text, APFloat::rmNearestTiesToEven).takeError()))
      return std::nullopt;
    return value.bitcastToAPInt().getZExtValue();
  }
  bool isBool = dtype.code == SLUICE_DL_BOOL;
  if (isBool && (text == "true" || text == "false"))
    return text == "true";
  if (int64_t value = 0;
      dtype.code == kDLInt && !text.getAsInteger(10, value) && isIntN(dtype.bits, value))
    return value;
  if (uint64_t value = 0; dtype.code != kDLInt && !text.getAsInteger(10, value) &&
                          isUIntN(isBool ? 1 : dtype.bits, value))
    return value;
  return std::nullopt;
}

class Parser {
public:
  Parser(StringRef text, DLDataType dtype) : rest(text), dtype(dtype) {}

  Tensor parse() {
    std::vector<int64_t> shape = parseValue(0);
    if (!rest.trim().empty())
      fail("unexpected '" + rest.take_front(20) + "' after the value");
    Tensor tensor = Tensor::allocate(dtype, shape);
    copy(bytes, tensor.data);
    return tensor;
  }

private:
  bool take(StringRef token) {
    rest = rest.ltrim();
    return rest.consume_front(token);
  }

  /// Returns the shape of the value.
  std::vector<int64_t> parseValue(int depth) {
    if (!take("[")) {
      StringRef word = rest.take_front(rest.find_first_of(",] "));
      rest = rest.drop_front(word.size());
      std::optional<uint64_t> bits = parseElement(word, dtype);
      if (!bits)
        fail("'" + word.take_front(40) + "' is not a value of type " + typeName(dtype));
      bytes.append(reinterpret_cast<const char *>(&*bits), dtype.bits / 8);
      return {};
    }
    if (depth == SLUICE_MAX_RANK)
      fail("the lists nest more than " + Twine(SLUICE_MAX_RANK) + " deep");
    std::vector<int64_t> inner;
    int64_t count = 0;
    for (; !take("]"); ++count) {
      if (count > 0 && !take(","))
        fail("a list lacks a ',' or its ']'");
      std::vector<int64_t> shape = parseValue(depth + 1);
      if (count > 0 && shape != inner)
        fail("a list mixes items of shapes " + shapeText(inner) + " and " + shapeText(shape));
      inner = shape;
    }
    inner.insert(inner.begin(), count);
    return inner;
  }

  StringRef rest;
  DLDataType dtype;
  std::string bytes;
};

void printElement(raw_ostream &out, const char *address, DLDataType dtype) {
  uint64_t bits = 0;
  std::memcpy(&bits, address, dtype.bits / 8);
  if (const fltSemantics *format = floatFormatOf(dtype)) {
    APFloat value(*format, APInt(dtype.bits, bits));
    int digits = dtype.bits == 64 ? 15 : dtype.bits == 32 ? 7 : 4;
    if (value.isNaN())
      out << "nan";
    else
      out << llvm::format("%.*g", digits, value.convertToDouble());
  } else if (dtype.code == SLUICE_DL_BOOL) {
    out << (bits ? "true" : "false");
  } else if (dtype.code == kDLInt) {
    out << SignExtend64(bits, dtype.bits);
  } else {
    out << bits;
  }
}

void printAxis(raw_ostream &out, const Tensor &tensor, size_t axis, const char *address) {
  constexpr size_t maxWholeElements = 256;
  constexpr int64_t edge = 3;
  if (axis == tensor.shape.size())
    return printElement(out, address, tensor.dtype);
  size_t stride =
      checkedByteSize(tensor.dtype, ArrayRef(tensor.shape).drop_front(axis + 1)).value_or(0);
  int64_t extent = tensor.shape[axis];
  bool isLarge =
      tensor.byteSize() == 0 || tensor.byteSize() / (tensor.dtype.bits / 8) > maxWholeElements;
  std::string separator =
      axis + 1 == tensor.shape.size() ? ", " : ",\n" + std::string(axis + 1, ' ');
  out << "[";
  for (int64_t index = 0; index < extent; ++index) {
    if (index > 0)
      out << separator;
    if (isLarge && index == edge && extent > 2 * edge) {
      out << "..." << separator;
      index = extent - edge;
    }
    printAxis(out, tensor, axis + 1, address + index * stride);
  }
  out << "]";
}

} // namespace

bool looksLikeTensorText(StringRef text) {
  double number = 0;
  return text.starts_with("[") || text == "true" || text == "false" ||
         (!text.empty() && to_float(text, number));
}

Tensor parseTensorText(StringRef text, DLDataType dtype) { return Parser(text, dtype).parse(); }

std::string toText(const Tensor &tensor) {
  std::string text;
  raw_string_ostream out(text);
  printAxis(out, tensor, 0, tensor.data);
  return text;
}

} // namespace sluice
