#include "WeightsFile.h"
#include "Loader/ElementTypes.h"
#include "Owned.h"

#include <algorithm>
#include <cinttypes>
#include <cstring>

namespace sluice::runtime {
namespace {

/// As much of JSON as a header needs. After a mistake it gives nothing more.
class Scanner {
public:
  explicit Scanner(std::string_view text) : rest(text) {}

  bool isSound() const { return !isBroken; }
  bool isAtObject() { return peek() == '{'; }

  /// `read` gets each key of an object, and must take its value.
  template <typename Read>
  void members(Read read) {
    list('{', '}', [&] {
      std::string_view key = string();
      expect(':');
      read(key);
    });
  }

  /// Gives their count, and stores as many as fit.
  size_t numbers(std::span<int64_t> places) {
    size_t count = 0;
    list('[', ']', [&] {
      int64_t found = number();
      if (count++ < places.size())
        places[count - 1] = found;
    });
    return count;
  }

  /// With its escapes as they are. A weight's name has no character that needs one.
  std::string_view string() {
    expect('"');
    size_t length = 0;
    while (length < rest.size() && rest[length] != '"')
      length += rest[length] == '\\' ? 2 : 1;
    std::string_view text = take(length);
    expect('"');
    return text;
  }

  void skipValue() {
    for (size_t depth = 0; isSound();) {
      char next = peek();
      if (depth == 0 && (next == ',' || next == '}'))
        return;
      if (next == '"')
        string();
      else
        take(1);
      depth += (next == '{' || next == '[') - (next == '}' || next == ']');
    }
  }

private:
  std::string_view take(size_t length) {
    isBroken |= length > rest.size();
    std::string_view taken(rest.data(), isBroken ? rest.size() : length);
    rest.remove_prefix(taken.size());
    return taken;
  }

  char peek() {
    take(std::min(rest.find_first_not_of(" \t\r\n"), rest.size()));
    return rest.empty() ? '\0' : rest.front();
  }

  bool accept(char mark) { return peek() == mark && !take(1).empty(); }
  void expect(char mark) { isBroken |= !accept(mark); }

  int64_t number() {
    peek();
    std::string_view digits = take(rest.find_first_not_of("0123456789"));
    isBroken |= digits.empty();
    int64_t value = 0;
    for (char digit : digits)
      value = std::min(value * 10 + (digit - '0'), sizeLimit);
    return value;
  }

  template <typename Read>
  void list(char open, char close, Read read) {
    expect(open);
    if (accept(close))
      return;
    do
      read();
    while (isSound() && accept(','));
    expect(close);
  }

  std::string_view rest;
  bool isBroken = false;
};

/// The names of a list, sorted, since a model and a file may each have thousands of tensors.
class Names {
public:
  /// It allocates one to spare, since an allocation of nothing may give null.
  template <typename Item>
  Names(std::span<const Item> items, const char *Item::*name)
      : count(items.size()), sorted(allocateArray<Name>(count + 1)) {
    if (!sorted)
      return;
    for (size_t number = 0; number < count; ++number)
      sorted[number] = {items[number].*name, number};
    std::sort(sorted.get(), sorted.get() + count);
  }

  bool isAllocated() const { return sorted != nullptr; }

  /// The first place of `name` in the list, or else the list's length.
  size_t find(std::string_view name) const {
    const Name *begin = sorted.get(), *at = std::lower_bound(begin, begin + count, Name{name, 0});
    return at < begin + count && at->first == name ? at->second : count;
  }

private:
  using Name = std::pair<std::string_view, size_t>;
  size_t count;
  Owned<Name> sorted;
};

class Header {
public:
  Header(const Errors &errors, const char *path, std::string_view text, std::string_view data,
         std::span<const SluiceArgument> wanted, std::span<const StoredKey> keys,
         StoredWeight *found)
      : errors(errors), path(path), scanner(text), data(data), wanted(wanted), keys(keys),
        weightNames(wanted, &SluiceArgument::name), keyNames(keys, &StoredKey::key), found(found) {}

  SluiceStatus read() {
    if (!weightNames.isAllocated() || !keyNames.isAllocated())
      return errors.fail(SLUICE_OUT_OF_MEMORY, "cannot allocate memory for the weights' names");
    SluiceStatus status = SLUICE_OK;
    scanner.members([&](std::string_view key) {
      size_t number = weightNames.find(key), other = keyNames.find(key);
      if ((number < wanted.size() || other < keys.size()) && status == SLUICE_OK)
        status = takeTensor(number, other < keys.size() ? &keys[other] : nullptr);
      else if (key == "__metadata__")
        readMetadata();
      else
        scanner.skipValue();
    });
    if (!scanner.isSound())
      return errors.fail(SLUICE_INVALID_ARGUMENT, "the header of %.300s is damaged", path);
    for (size_t number = 0; number < wanted.size() && status == SLUICE_OK; ++number)
      if (!found[number].tensor.data)
        status = errors.fail(SLUICE_INVALID_ARGUMENT, "'%s' is missing from %.300s",
                             wanted[number].name, path);
    return status;
  }

private:
  /// It is the weight `number` if there is such a one, and whatever `other` says.
  SluiceStatus takeTensor(size_t number, const StoredKey *other) {
    const char *name = other ? other->key : wanted[number].name;
    StoredWeight read = {};
    if (SluiceStatus status = readTensor(name, read))
      return status;
    if (other && other->weight < 0 && read.bytes != std::string_view(other->bytes, other->numBytes))
      return errors.fail(
          SLUICE_INVALID_ARGUMENT,
          "'%.100s' is compiled in, but has another value in %.200s; compile the model again", name,
          path);
    if (number >= wanted.size())
      number = static_cast<size_t>(other->weight);
    if (number >= wanted.size())
      return SLUICE_OK;
    StoredWeight &weight = found[number];
    if (weight.tensor.data && weight.bytes != read.bytes)
      return errors.fail(SLUICE_INVALID_ARGUMENT,
                         "the weight '%.100s' has several names, whose values differ in %.200s",
                         wanted[number].name, path);
    // The metadata may have come first.
    read.tensor.device.device_id = weight.tensor.device.device_id;
    weight = read;
    weight.tensor.shape = weight.shape;
    return SLUICE_OK;
  }

  void readMetadata() {
    if (!scanner.isAtObject())
      return scanner.skipValue();
    scanner.members([&](std::string_view key) {
      std::string_view bits = scanner.string();
      if (!key.starts_with(bitsFieldPrefix) || (bits != "8" && bits != "4"))
        return;
      key.remove_prefix(bitsFieldPrefix.size());
      if (size_t number = weightNames.find(key); number < wanted.size())
        found[number].tensor.device.device_id = SLUICE_PACKED_TAG(bits[0] - '0');
    });
  }

  SluiceStatus readTensor(const char *name, StoredWeight &weight) {
    std::string_view typeName;
    int64_t offsets[2] = {};
    size_t rank = 0, numOffsets = 0;
    scanner.members([&](std::string_view field) {
      if (field == "dtype")
        typeName = scanner.string();
      else if (field == "shape")
        rank = scanner.numbers(weight.shape);
      else if (field == "data_offsets")
        numOffsets = scanner.numbers(offsets);
      else
        scanner.skipValue();
    });
    const ElementType *type = std::ranges::find(elementTypes, typeName, &ElementType::safetensors);
    if (type == std::end(elementTypes) || rank > SLUICE_MAX_RANK || numOffsets != 2)
      return errors.fail(SLUICE_BAD_TYPE,
                         "'%s' in %.300s lacks a supported dtype, a shape or two data_offsets",
                         name, path);
    auto [begin, end] = offsets;
    if (begin > end || static_cast<size_t>(end) > data.size())
      return errors.fail(SLUICE_INVALID_ARGUMENT,
                         "'%s' is cut short: it claims bytes %" PRId64 " to %" PRId64
                         ", but %.200s has %zu bytes of data",
                         name, begin, end, path, data.size());
    int64_t bytes = type->dtype.bits / 8;
    for (int64_t extent : std::span(weight.shape, rank))
      if (__builtin_mul_overflow(bytes, extent, &bytes))
        bytes = sizeLimit;
    if (bytes != end - begin)
      return errors.fail(SLUICE_BAD_SHAPE,
                         "'%s' takes %" PRId64 " bytes, but %.300s holds %" PRId64 " for it", name,
                         bytes, path, end - begin);
    weight.bytes = {data.data() + begin, static_cast<size_t>(bytes)};
    weight.tensor = sluice_tensor(data.data() + begin, type->dtype.code, type->dtype.bits,
                                  static_cast<int32_t>(rank), weight.shape);
    return SLUICE_OK;
  }

  const Errors &errors;
  const char *path;
  Scanner scanner;
  std::string_view data;
  std::span<const SluiceArgument> wanted;
  std::span<const StoredKey> keys;
  Names weightNames, keyNames;
  StoredWeight *found;
};

} // namespace

SluiceStatus findWeights(const Errors &errors, const char *path, std::string_view file,
                         std::span<const SluiceArgument> wanted, std::span<const StoredKey> keys,
                         StoredWeight *found) {
  uint64_t length = 0;
  if (file.size() <= sizeof length || file[sizeof length] != '{')
    return errors.fail(SLUICE_INVALID_ARGUMENT, "%.300s is not a .safetensors file", path);
  memcpy(&length, file.data(), sizeof length);
  file.remove_prefix(sizeof length);
  if (length > file.size())
    return errors.fail(SLUICE_INVALID_ARGUMENT, "%.300s is cut short, within its header", path);
  std::string_view text(file.data(), length);
  file.remove_prefix(length);
  return Header(errors, path, text, file, wanted, keys, found).read();
}

} // namespace sluice::runtime
