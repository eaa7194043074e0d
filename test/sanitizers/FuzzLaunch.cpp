// Any description of the arguments gives a result or an error, and no access outside their memory.
#include "sluice/abi.h"

#include <fuzzer/FuzzedDataProvider.h>

#include <array>
#include <cstdlib>
#include <sys/mman.h>

extern "C" const SluiceEntry mean_bags_entry;

namespace {

constexpr int64_t arenaBytes = 1 << 16, guardBytes = int64_t(1) << 30;

/// The kernels are not instrumented, so each tensor ends at memory that faults.
char *mapArenaEnd() {
  auto *start = static_cast<char *>(
      mmap(nullptr, 2 * guardBytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
  if (start == MAP_FAILED ||
      mprotect(start + guardBytes - arenaBytes, arenaBytes, PROT_READ | PROT_WRITE) != 0)
    abort();
  return start + guardBytes;
}

class Choices : public FuzzedDataProvider {
public:
  using FuzzedDataProvider::FuzzedDataProvider;

  bool isOdd() { return ConsumeIntegral<uint8_t>() > 240; }
  int64_t upTo(int64_t most) { return ConsumeIntegralInRange<int64_t>(0, most); }
  /// Mostly `usual`, and otherwise anything, with a liking for the edges.
  int64_t vary(int64_t usual) {
    if (!isOdd())
      return usual;
    return ConsumeBool() ? upTo(6) - 2 : ConsumeIntegral<int64_t>() >> upTo(40);
  }
};

struct Argument {
  /// Returns false if it claims more memory than it has, and so must not be run on.
  bool describe(Choices &choose, const SluiceArgument &wanted, int64_t rows, int64_t width,
                char *end) {
    int64_t last = wanted.rank - 1, size = wanted.dtype.bits / 8;
    shape = {choose.vary(rows), choose.vary(width)};
    strides = {choose.vary(last == 0 ? 1 : width + choose.upTo(2)), choose.vary(1)};
    tensor = sluice_tensor(nullptr, wanted.dtype.code, choose.vary(wanted.dtype.bits),
                           static_cast<int32_t>(choose.vary(wanted.rank)), shape.data());
    tensor.device.device_type = choose.isOdd() ? kDLCUDA : kDLCPU;
    tensor.strides = choose.isOdd() ? nullptr : strides.data();
    double span = 1;
    for (int64_t axis = last; axis >= 0; --axis)
      span += (tensor.strides ? static_cast<double>(strides[axis]) : span) *
              (static_cast<double>(shape[axis]) - 1);
    bool isEmpty = shape[0] == 0 || (last == 1 && shape[1] == 0);
    bool fits = span >= 1 && span < 1000;
    int64_t bytes = (fits && !isEmpty ? static_cast<int64_t>(span) : 0) * size;
    char *first = end - bytes - (choose.isOdd() ? choose.upTo(7) : 0);
    for (int64_t at = 0; size == 8 && at < bytes; at += 8) {
      int64_t value = choose.vary(at == 0 ? 0 : choose.upTo(3));
      memcpy(first + at, &value, sizeof value);
    }
    tensor.byte_offset = choose.upTo(1) * 64;
    tensor.data = choose.isOdd() ? nullptr : first - tensor.byte_offset;
    return fits || isEmpty;
  }

  std::array<int64_t, SLUICE_MAX_RANK> shape, strides;
  DLTensor tensor;
};

} // namespace

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  static const std::array ends{mapArenaEnd(), mapArenaEnd(), mapArenaEnd(), mapArenaEnd()};
  const SluiceEntry &entry = mean_bags_entry;
  Choices choose(data, size);
  int64_t bags = choose.upTo(5), width = choose.upTo(40);
  std::array rows{choose.upTo(9), bags, choose.upTo(9), bags};
  std::array<Argument, 4> arguments;
  std::array<const DLTensor *, 4> tensors;
  bool isHonest = true;
  for (size_t number = 0; number < 4; ++number) {
    char *end = ends[choose.isOdd() ? choose.upTo(3) : number];
    isHonest &=
        arguments[number].describe(choose, entry.arguments[number], rows[number], width, end);
    tensors[number] = choose.isOdd() ? nullptr : &arguments[number].tensor;
  }
  // The others are still checked, and then this ends the call.
  if (!isHonest)
    tensors[3] = nullptr;

  SluiceContext context = SLUICE_CONTEXT_INIT;
  context.num_threads = static_cast<int32_t>(choose.upTo(3) - choose.isOdd());
  std::array<int64_t, 2> shape;
  int64_t *shapes[] = {shape.data()};
  size_t bytes = 0;
  entry.output_shapes(&context, tensors.data(), 3, shapes);
  entry.workspace_size(&context, tensors.data(), 3, &bytes);
  entry.bytes_moved(&context, tensors.data(), 3, &bytes);
  SluiceStatus status = entry.call(&context, tensors.data(), static_cast<int32_t>(choose.vary(4)));
  if ((status == SLUICE_OK) != (context.message[0] == '\0'))
    abort();
  sluice_context_release(&context);
  return 0;
}
