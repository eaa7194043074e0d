#include "Arguments.h"

#include <algorithm>
#include <cinttypes>
#include <cstring>
#include <numeric>

namespace sluice::runtime {
namespace {

int64_t elementBytes(const SluiceArgument &argument) { return argument.dtype.bits / 8; }

uintptr_t addressOf(const DLTensor &tensor) {
  return reinterpret_cast<uintptr_t>(tensor.data) + tensor.byte_offset;
}

SluiceStatus checkTypeAndShape(const Errors &errors, const SluiceArgument &argument,
                               const DLTensor *tensor, const int64_t *expected) {
  const char *name = argument.name;
  if (!tensor)
    return errors.fail(SLUICE_INVALID_ARGUMENT, "'%s' is a null pointer", name);
  if (argument.kind != SLUICE_SHAPE &&
      memcmp(&tensor->dtype, &argument.dtype, sizeof(DLDataType)) != 0)
    return errors.fail(SLUICE_BAD_TYPE, "'%s' must have type %s, but has type %s", name,
                       typeText(argument.dtype).chars, typeText(tensor->dtype).chars);
  if (tensor->ndim < 0 || tensor->ndim > SLUICE_MAX_RANK)
    return errors.fail(SLUICE_BAD_SHAPE, "'%s' must have rank %d, but has rank %d", name,
                       argument.rank, tensor->ndim);
  if (tensor->ndim > 0 && !tensor->shape)
    return errors.fail(SLUICE_INVALID_ARGUMENT, "the shape of '%s' is a null pointer", name);

  bool matches = tensor->ndim == argument.rank;
  for (int32_t axis = 0; matches && axis < argument.rank; ++axis) {
    int64_t extent = tensor->shape[axis];
    if (extent < 0 || extent >= sizeLimit)
      return errors.fail(SLUICE_BAD_SHAPE, "dimension %d of '%s' is %" PRId64 ", not in [0, 2^56)",
                         axis, name, extent);
    matches = expected[axis] == extent || expected[axis] == SLUICE_DYNAMIC;
  }
  if (!matches)
    return errors.fail(SLUICE_BAD_SHAPE, "'%s' must have shape %s, but has shape %s", name,
                       shapeText(expected, argument.rank, /*markDynamic=*/true).chars,
                       shapeText(tensor->shape, tensor->ndim).chars);
  return SLUICE_OK;
}

SluiceStatus checkAddress(const Errors &errors, int32_t target, const SluiceArgument &argument,
                          const DLTensor &tensor) {
  // Both sides can reach pinned host memory.
  DLDeviceType device = tensor.device.device_type;
  if (device != target && device != kDLCUDAHost && !(target == kDLCUDA && device == kDLCUDAManaged))
    return errors.fail(SLUICE_BAD_DEVICE,
                       "'%s' must be in %s memory, but has DLPack device type %d", argument.name,
                       target == kDLCUDA ? "CUDA" : "CPU", static_cast<int>(device));
  if (!tensor.data)
    return errors.fail(SLUICE_INVALID_ARGUMENT, "the data of '%s' is a null pointer",
                       argument.name);
  return SLUICE_OK;
}

/// A bound tensor, as the frame holds it.
struct Layout {
  Layout(const SluiceArgument &argument, const int64_t *words)
      : rank(argument.rank), bytes(elementBytes(argument)), address(words[0]),
        strides(words + stridesSlot(0)), extents(words + extentsSlot(0, rank)) {}

  int64_t rowBytes() const { return rank ? extents[rank - 1] * bytes : bytes; }

  /// Every row starts a multiple of this many bytes after the first. 0 if there is one row.
  int64_t rowPeriod() const {
    int64_t period = 0;
    for (int32_t axis = 0; axis + 1 < rank; ++axis)
      if (extents[axis] > 1)
        period = std::gcd(period, strides[axis] * bytes);
    return period;
  }

  /// An axis that does not step past all the axes inside it, or -1.
  int32_t findOverlappingAxis() const {
    for (int32_t axis = 0; axis < rank; ++axis) {
      int64_t inside = 0;
      for (int32_t other = 0; other < rank; ++other)
        if (other != axis && strides[other] <= strides[axis])
          inside += strides[other] * (extents[other] - 1);
      if (extents[axis] > 1 && strides[axis] <= inside)
        return axis;
    }
    return -1;
  }

  int32_t rank;
  int64_t bytes;
  int64_t address;
  const int64_t *strides;
  const int64_t *extents;
};

/// True for such views as two different column ranges of one matrix.
bool rowsInterleave(const Layout &first, const Layout &second) {
  int64_t period = std::gcd(first.rowPeriod(), second.rowPeriod());
  if (period == 0)
    return false;
  int64_t gap = ((second.address - first.address) % period + period) % period;
  return gap >= first.rowBytes() && gap + second.rowBytes() <= period;
}

} // namespace

SluiceStatus bindInputShape(const Errors &errors, const SluiceArgument &argument,
                            const DLTensor *tensor, int64_t *words) {
  if (SluiceStatus status = checkTypeAndShape(errors, argument, tensor, argument.shape))
    return status;
  if (argument.kind == SLUICE_SCALAR) {
    if (SluiceStatus status = checkAddress(errors, kDLCPU, argument, *tensor))
      return status;
    words[0] = 0;
    memcpy(words, static_cast<const char *>(tensor->data) + tensor->byte_offset,
           elementBytes(argument));
  }
  for (int32_t axis = 0; axis < argument.rank; ++axis)
    words[extentsSlot(0, argument.rank) + axis] = tensor->shape[axis];
  return SLUICE_OK;
}

SluiceStatus checkPacking(const Errors &errors, const SluiceArgument &argument,
                          const DLTensor *tensor, int64_t readBits) {
  if (!tensor || tensor->device.device_type != kDLCPU)
    return SLUICE_OK;
  for (int bits : {8, 4})
    if (tensor->device.device_id == SLUICE_PACKED_TAG(bits) && (readBits & ~bits) != 0)
      return errors.fail(SLUICE_BAD_TYPE, "'%s' is a %d-bit table, but is read with %d bits",
                         argument.name, bits, static_cast<int>(readBits & ~bits));
  return SLUICE_OK;
}

SluiceStatus checkOutputShape(const Errors &errors, const SluiceArgument &argument,
                              const DLTensor *tensor, const int64_t *words) {
  return checkTypeAndShape(errors, argument, tensor, words + extentsSlot(0, argument.rank));
}

SluiceStatus bindMemory(const Errors &errors, int32_t target, const SluiceArgument &argument,
                        bool isWritten, const DLTensor &tensor, int64_t *words, ByteRange &range) {
  range = {};
  if (argument.kind != SLUICE_TENSOR)
    return SLUICE_OK;
  int64_t *strides = words + stridesSlot(0);
  words[0] = static_cast<int64_t>(addressOf(tensor));
  bool empty = false;
  for (int32_t axis = 0; axis < argument.rank; ++axis) {
    strides[axis] = 0;
    empty |= tensor.shape[axis] == 0;
  }
  // Frameworks give empty tensors, and axes of one element, any address and stride.
  if (empty)
    return SLUICE_OK;
  if (SluiceStatus status = checkAddress(errors, target, argument, tensor))
    return status;
  if (uintptr_t excess = addressOf(tensor) & (elementBytes(argument) - 1);
      excess && (isWritten || target != kDLCPU))
    return errors.fail(SLUICE_BAD_LAYOUT,
                       "'%s' must be aligned to %" PRId64 " bytes, but is off by %" PRIuPTR,
                       argument.name, elementBytes(argument), excess);

  int64_t spanned = 1;
  for (int32_t axis = argument.rank - 1; axis >= 0; --axis) {
    if (tensor.shape[axis] == 1)
      continue;
    int64_t stride = tensor.strides ? tensor.strides[axis] : spanned;
    bool last = axis == argument.rank - 1;
    if (last ? stride != 1 : stride < 0)
      return errors.fail(SLUICE_BAD_LAYOUT, "stride %d of '%s' must be %s, but is %" PRId64, axis,
                         argument.name, last ? "1, as rows are contiguous" : "0 or more", stride);
    int64_t step = 0;
    if (__builtin_mul_overflow(stride, tensor.shape[axis] - 1, &step) ||
        step >= sizeLimit / 8 - spanned)
      return errors.fail(SLUICE_BAD_LAYOUT,
                         "'%s' spans more than 2^53 elements: its shape is %s and stride %d is "
                         "%" PRId64,
                         argument.name, shapeText(tensor.shape, tensor.ndim).chars, axis, stride);
    strides[axis] = stride;
    spanned += step;
  }
  range = {addressOf(tensor), addressOf(tensor) + spanned * elementBytes(argument)};
  return SLUICE_OK;
}

SluiceStatus checkOverlap(const Errors &errors, const SluiceEntry &entry, const Variant &variant,
                          const int64_t *frame, const ByteRange *ranges) {
  auto layoutOf = [&](int32_t index) {
    return Layout(entry.arguments[index], frame + variant.argumentSlots[index]);
  };
  int32_t count = entry.num_inputs + entry.num_outputs;
  for (int32_t index = 0; index < count; ++index) {
    if (!isWritten(entry, index) || ranges[index].begin == ranges[index].end)
      continue;
    const char *name = entry.arguments[index].name;
    const char *role = index < entry.num_inputs ? "the updated input" : "output";
    Layout layout = layoutOf(index);
    if (int32_t axis = layout.findOverlappingAxis(); axis >= 0)
      return errors.fail(SLUICE_BAD_LAYOUT, "%s '%s' overlaps itself: stride %d is %" PRId64, role,
                         name, axis, layout.strides[axis]);
    for (int32_t other = 0; other < std::max(index, entry.num_inputs); ++other)
      if (other != index && ranges[index].meets(ranges[other]) &&
          !rowsInterleave(layout, layoutOf(other)))
        return errors.fail(SLUICE_BAD_LAYOUT, "%s '%s' overlaps '%s' in memory", role, name,
                           entry.arguments[other].name);
  }
  return SLUICE_OK;
}

} // namespace sluice::runtime
