#include "Errors.h"

#include <cinttypes>
#include <cstdarg>
#include <cstdio>

namespace sluice::runtime {
namespace {

/// Appends to a fixed buffer, and drops what does not fit.
class Writer {
public:
  template <size_t Size>
  explicit Writer(char (&buffer)[Size]) : next(buffer), end(buffer + Size) {}

  [[gnu::format(printf, 2, 0)]] void appendList(const char *format, va_list arguments) {
    int length = vsnprintf(next, end - next, format, arguments);
    if (length > 0)
      next += length < end - next ? length : end - next - 1;
  }

  [[gnu::format(printf, 2, 3)]] void append(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    appendList(format, arguments);
    va_end(arguments);
  }

  void appendCheck(const char *text, const int64_t *values) {
    for (; *text; ++text) {
      if (text[0] == '{' && text[1] == '}') {
        append("%" PRId64, *values++);
        ++text;
      } else {
        append("%c", *text);
      }
    }
  }

private:
  char *next;
  char *end;
};

const char *typePrefix(uint8_t code) {
  switch (code) {
  case kDLInt:
    return "i";
  case kDLUInt:
    return "ui";
  case kDLFloat:
    return "f";
  case kDLBfloat:
    return "bf";
  default:
    return nullptr;
  }
}

} // namespace

SluiceStatus Errors::fail(SluiceStatus status, const char *format, ...) const {
  Writer writer(context.message);
  writer.append("%s: ", name);
  va_list arguments;
  va_start(arguments, format);
  writer.appendList(format, arguments);
  va_end(arguments);
  return status;
}

SluiceStatus Errors::failCheck(SluiceStatus status, const char *text, const int64_t *values) const {
  Writer writer(context.message);
  writer.append("%s: ", name);
  writer.appendCheck(text, values);
  return status;
}

SluiceStatus Errors::failAsRecorded(SluiceStatus status, const char *text,
                                    const int64_t *values) const {
  Writer(context.message).appendCheck(text, values);
  return status;
}

Text typeText(DLDataType type) {
  Text text;
  Writer writer(text.chars);
  if (type.code == SLUICE_DL_BOOL && type.bits == 8)
    writer.append("bool");
  else if (const char *prefix = typePrefix(type.code))
    writer.append("%s%d", prefix, type.bits);
  else
    writer.append("DLPack code %d with %d bits", type.code, type.bits);
  if (type.lanes != 1)
    writer.append(" in %d lanes", type.lanes);
  return text;
}

Text shapeText(const int64_t *extents, int32_t rank, bool markDynamic) {
  Text text;
  Writer writer(text.chars);
  writer.append("[");
  for (int32_t axis = 0; axis < rank; ++axis) {
    const char *separator = axis ? ", " : "";
    if (markDynamic && extents[axis] == SLUICE_DYNAMIC)
      writer.append("%s?", separator);
    else
      writer.append("%s%" PRId64, separator, extents[axis]);
  }
  writer.append("]");
  return text;
}

} // namespace sluice::runtime
