#include "Files/TensorText.h"
#include "Fail.h"

#include "llvm/ADT/APFloat.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Format.h"

#include <cstring>

using namespace llvm;

namespace sluice {
namespace {

/// Keyboards and documents give these for a minus sign and a space.
std::string inAscii(StringRef text) {
  std::string plain;
  while (!text.empty()) {
    if (text.consume_front("\u2212"))
      plain += '-';
    else if (text.consume_front("\u00a0"))
      plain += ' ';
    else
      plain += std::exchange(text, text.drop_front()).front();
  }
  return plain;
}

/// Of NumPy's `array([1, 2])` and PyTorch's `tensor([1, 2])`.
bool consumeWrapper(StringRef &text) {
  return text.consume_front("array(") || text.consume_front("tensor(");
}

[[noreturn]] void refuseElement(StringRef text, StringRef problem, DLDataType dtype) {
  fail("'" + text.take_front(40) + "' " + problem + " " + typeName(dtype));
}

uint64_t parseElement(StringRef text, DLDataType dtype) {
  std::string word = text.lower();
  if (dtype.code == SLUICE_DL_BOOL && (word == "true" || word == "false"))
    return word == "true";
  // Quadruple precision holds every 64-bit integer, also one that is written as `1.` or `1e3`.
  const fltSemantics *format = floatFormatOf(dtype);
  APFloat value(format ? *format : APFloat::IEEEquad());
  StringRef digits = word;
  bool isNegative = digits.consume_front("-");
  if (!isNegative)
    digits.consume_front("+");
  if (digits.empty() || !(isAlnum(digits.front()) || digits.front() == '.'))
    refuseElement(text, "is not a value of type", dtype);
  Expected<APFloat::opStatus> status =
      value.convertFromString(digits == "infinity" ? "inf" : digits, APFloat::rmNearestTiesToEven);
  if (errorToBool(status.takeError()) || (!format && !value.isInteger()))
    refuseElement(text, "is not a value of type", dtype);
  if (isNegative)
    value.changeSign();
  std::optional<uint64_t> bits = bitsInType(value, dtype);
  if (!bits || (*status & APFloat::opOverflow) != 0)
    refuseElement(text, "does not fit in", dtype);
  return *bits;
}

class Parser {
public:
  Parser(StringRef text, DLDataType dtype) : rest(text), dtype(dtype) {}

  Tensor parse() {
    rest = rest.trim();
    bool isWrapped = consumeWrapper(rest);
    std::vector<int64_t> shape = parseValue(0);
    // What follows a comma there, such as `dtype=float32`, says nothing of the values.
    if (isWrapped && take(",") && !rest.ltrim().empty() && isAlpha(rest.ltrim().front()))
      rest = rest.take_back();
    if (isWrapped && !take(")"))
      fail("the value lacks its ')'");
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
    StringRef end = take("[") ? "]" : take("(") ? ")" : "";
    if (end.empty()) {
      StringRef word = rest.take_front(rest.find_first_of(",[]() \t\r\n"));
      rest = rest.drop_front(word.size());
      if (word == "...")
        fail("'...' stands for elements that were left out; save the tensor as a file");
      uint64_t bits = parseElement(word, dtype);
      bytes.append(reinterpret_cast<const char *>(&bits), dtype.bits / 8);
      return {};
    }
    if (depth == SLUICE_MAX_RANK)
      fail("the lists nest more than " + Twine(SLUICE_MAX_RANK) + " deep");
    std::vector<int64_t> inner;
    int64_t count = 0;
    std::optional<bool> usesCommas;
    for (bool isClosed = take(end); !isClosed; ++count) {
      if (rest.empty())
        fail("a list lacks its '" + end + "'");
      std::vector<int64_t> shape = parseValue(depth + 1);
      bool hasComma = take(",");
      isClosed = take(end);
      // `[1,5 2,5]` may be two numbers with decimal commas.
      if (!isClosed && !rest.empty() && usesCommas.value_or(hasComma) != hasComma)
        fail("a list has commas between some of its items, and only spaces between others");
      usesCommas = hasComma;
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
  std::string plain = StringRef(inAscii(text)).trim().lower();
  StringRef start = plain;
  double number = 0;
  return consumeWrapper(start) || start.starts_with("[") || start.starts_with("(") ||
         start == "true" || start == "false" || (!start.empty() && to_float(start, number));
}

Tensor parseTensorText(StringRef text, DLDataType dtype) {
  return Parser(inAscii(text), dtype).parse();
}

std::string toText(const Tensor &tensor) {
  std::string text;
  raw_string_ostream out(text);
  printAxis(out, tensor, 0, tensor.data);
  return text;
}

} // namespace sluice
