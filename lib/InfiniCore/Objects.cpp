#include "InfiniCore/Objects.h"
#include "Cuda/State.h"

#include "sluice/device.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/SmallPtrSet.h"
#include "llvm/Support/MathExtras.h"

#include <mutex>

using namespace llvm;
using namespace sluice::infiniop;
namespace cuda = sluice::runtime::cuda;

namespace {

struct Failure {
  infiniStatus_t status;
  std::string message;
};

thread_local char lastMessage[SLUICE_MESSAGE_SIZE];

infiniStatus_t translate(SluiceStatus status) {
  switch (status) {
  case SLUICE_OK:
    return INFINI_STATUS_SUCCESS;
  case SLUICE_OUT_OF_RANGE:
  case SLUICE_BAD_LAYOUT: // The descriptors were checked, so it is an address: misaligned, or
                          // overlapping.
  case SLUICE_BAD_DEVICE:
    return INFINI_STATUS_BAD_PARAM;
  case SLUICE_UNSUPPORTED:
    return INFINI_STATUS_DEVICE_ARCHITECTURE_NOT_SUPPORTED;
  default:
    return INFINI_STATUS_INTERNAL_ERROR;
  }
}

/// The descriptors on GPUs. The lock also guards their contexts.
std::mutex onGpusLock;
auto &onGpus = *new SmallPtrSet<InfiniopDescriptor *, 8>;

} // namespace

namespace sluice::infiniop {

void require(bool holds, infiniStatus_t status, const Twine &message) {
  if (!holds)
    throw Failure{status, message.str()};
}

void requireNonNull(std::initializer_list<std::pair<const char *, const void *>> pointers) {
  for (auto [name, pointer] : pointers)
    require(pointer, INFINI_STATUS_NULL_POINTER, Twine("'") + name + "' is a null pointer");
}

infiniStatus_t guard(function_ref<void()> call) {
  auto report = [](infiniStatus_t status, const char *message) {
    snprintf(lastMessage, sizeof lastMessage, "%s", message);
    return status;
  };
  try {
    call();
    return INFINI_STATUS_SUCCESS;
  } catch (const Failure &failure) {
    return report(failure.status, failure.message.c_str());
  } catch (const std::exception &error) {
    return report(INFINI_STATUS_INTERNAL_ERROR, error.what());
  }
}

void reportBadIds() {
  std::scoped_lock lock(onGpusLock);
  for (InfiniopDescriptor *each : onGpus) {
    auto *state = reinterpret_cast<cuda::State *>(sluice_device_state(&each->context));
    if (state && state->hasFailure() && each->device.device_id == currentDevice.device_id) {
      SluiceStatus status = sluice_context_synchronize(&each->context);
      require(status == SLUICE_OK, translate(status), each->context.message);
    }
  }
}

std::optional<DLDataType> toNumberType(infiniDtype_t dtype) {
  auto from = [&](uint8_t code, infiniDtype_t narrowest, int bits) {
    return DLDataType{code, static_cast<uint8_t>(bits << (dtype - narrowest)), 1};
  };
  if (dtype >= INFINI_DTYPE_I8 && dtype <= INFINI_DTYPE_I64)
    return from(kDLInt, INFINI_DTYPE_I8, 8);
  if (dtype >= INFINI_DTYPE_U8 && dtype <= INFINI_DTYPE_U64)
    return from(kDLUInt, INFINI_DTYPE_U8, 8);
  if (dtype >= INFINI_DTYPE_F16 && dtype <= INFINI_DTYPE_F64)
    return from(kDLFloat, INFINI_DTYPE_F16, 16);
  return dtype == INFINI_DTYPE_BF16 ? std::optional(DLDataType{kDLBfloat, 16, 1}) : std::nullopt;
}

} // namespace sluice::infiniop

DLTensor InfiniopTensorDescriptor::view(DLDevice device) const {
  DLDataType type = toNumberType(dtype).value_or(DLDataType{});
  DLTensor tensor = sluice_tensor(nullptr, type.code, type.bits, static_cast<int32_t>(shape.size()),
                                  shape.data());
  tensor.device = device;
  tensor.strides = const_cast<int64_t *>(strides.data());
  tensor.byte_offset = static_cast<uint64_t>(firstElement) * (type.bits / 8);
  return tensor;
}

static std::vector<DLTensor> viewsOf(ArrayRef<InfiniopTensorDescriptor> tensors, DLDevice device) {
  std::vector<DLTensor> views;
  for (const InfiniopTensorDescriptor &tensor : tensors)
    views.push_back(tensor.view(device));
  return views;
}

InfiniopDescriptor::InfiniopDescriptor(DLDevice device, std::vector<InfiniopTensorDescriptor> own,
                                       Build build)
    : device(device), tensors(std::move(own)),
      graph(build(viewsOf(ArrayRef(tensors).drop_front(), device))), library(graph.compiled()),
      entry(library.entry()) {
  if (std::scoped_lock lock(onGpusLock); device.device_type == kDLCUDA)
    onGpus.insert(this);
}

InfiniopDescriptor::~InfiniopDescriptor() {
  if (std::scoped_lock lock(onGpusLock); device.device_type == kDLCUDA)
    onGpus.erase(this);
  sluice_context_release(&context);
}

void InfiniopDescriptor::run(ArrayRef<const void *> data, void *stream) {
  SmallVector<DLTensor, 8> arguments(graph.inputs().begin(), graph.inputs().end());
  const void *const *next = data.begin() + 1;
  for (auto [argument, described] : zip(arguments, ArrayRef(entry.arguments, entry.num_inputs)))
    if (described.kind == SLUICE_TENSOR)
      argument.data = const_cast<void *>(*next++);
  arguments.emplace_back(tensors.front().view(device)).data = const_cast<void *>(data.front());
  auto pointers = to_vector_of<const DLTensor *, 8>(make_pointer_range(arguments));

  bool isGpu = device.device_type == kDLCUDA;
  std::unique_lock lock = isGpu ? std::unique_lock(onGpusLock) : std::unique_lock<std::mutex>();
  SluiceContext forCpu = SLUICE_CONTEXT_INIT, &own = isGpu ? context : forCpu;
  own.stream = stream;
  SluiceStatus status = entry.call(&own, pointers.data(), static_cast<int32_t>(pointers.size()));
  // The stream may be gone by the time that the context is released.
  own.stream = nullptr;
  sluice_context_release(&forCpu);
  require(status == SLUICE_OK, translate(status), own.message);
}

const char *sluice_infiniop_message() { return lastMessage; }

infiniStatus_t infiniopCreateHandle(infiniopHandle_t *handle) {
  return guard([&] {
    requireNonNull({{"handle", handle}});
    *handle = new InfiniopHandle{currentDevice};
  });
}

infiniStatus_t infiniopDestroyHandle(infiniopHandle_t handle) { return destroy(handle); }

infiniStatus_t infiniopCreateTensorDescriptor(infiniopTensorDescriptor_t *descriptor, size_t ndim,
                                              const size_t *shape, const ptrdiff_t *strides,
                                              infiniDtype_t dtype) {
  return guard([&] {
    requireNonNull({{"descriptor", descriptor}});
    if (ndim > 0)
      requireNonNull({{"shape", shape}});
    require(dtype > INFINI_DTYPE_INVALID && dtype <= INFINI_DTYPE_BF16,
            INFINI_STATUS_BAD_TENSOR_DTYPE, "there is no type " + Twine(static_cast<int>(dtype)));
    require(ndim <= SLUICE_MAX_RANK, INFINI_STATUS_BAD_TENSOR_SHAPE,
            "the rank is " + Twine(ndim) + ", but the limit is " + Twine(SLUICE_MAX_RANK));
    InfiniopTensorDescriptor tensor{dtype, {shape, shape + ndim}, std::vector<int64_t>(ndim)};
    constexpr uint64_t limit = uint64_t(1) << 52;
    uint64_t count = 1, span = 0;
    for (size_t axis = ndim; axis-- > 0;) {
      int64_t stride = strides ? strides[axis] : static_cast<int64_t>(count);
      count = SaturatingMultiply<uint64_t>(count, std::max<size_t>(shape[axis], 1));
      require(count < limit, INFINI_STATUS_BAD_TENSOR_SHAPE,
              "the tensor has 2^52 elements or more");
      // No step is ever taken along an axis of one element.
      tensor.strides[axis] = shape[axis] > 1 ? stride : 1;
      span = SaturatingMultiplyAdd<uint64_t>(AbsoluteValue(stride),
                                             std::max<size_t>(shape[axis], 1) - 1, span);
      require(span < limit, INFINI_STATUS_BAD_TENSOR_STRIDES,
              "the tensor spans 2^52 elements or more");
    }
    *descriptor = new InfiniopTensorDescriptor(std::move(tensor));
  });
}

infiniStatus_t infiniopDestroyTensorDescriptor(infiniopTensorDescriptor_t descriptor) {
  return destroy(descriptor);
}

infiniStatus_t infiniopGetDescriptorDeviceType(const InfiniopDescriptor *descriptor,
                                               infiniDevice_t *device) {
  return guard([&] {
    requireNonNull({{"descriptor", descriptor}, {"device", device}});
    *device = descriptor->device.device_type == kDLCUDA ? INFINI_DEVICE_NVIDIA : INFINI_DEVICE_CPU;
  });
}

infiniStatus_t infiniopGetDescriptorDeviceId(const InfiniopDescriptor *descriptor, int *id) {
  return guard([&] {
    requireNonNull({{"descriptor", descriptor}, {"id", id}});
    *id = descriptor->device.device_id;
  });
}
