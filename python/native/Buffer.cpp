#include "Buffer.h"
#include "Contexts.h"

#include "sluice/error.h"

#include <nanobind/ndarray.h>

#include <bit>
#include <memory>
#include <numeric>
#include <vector>

namespace sluice::python {

namespace nb = nanobind;
namespace cuda = runtime::cuda;

size_t byteSize(const DLTensor &tensor) {
  return std::accumulate(tensor.shape, tensor.shape + tensor.ndim, size_t(tensor.dtype.bits / 8),
                         std::multiplies<size_t>());
}

static std::shared_ptr<void> allocateMemory(DLDevice device, size_t bytes, bool isInStreamOrder) {
  if (device.device_type == kDLCPU) {
    void *memory = aligned_alloc(lineBytes, bytes);
    if (!memory)
      throw Error("there are no " + std::to_string(bytes) + " bytes of memory");
    return {memory, free};
  }
  cuda::Context context = primaryContext(device.device_id);
  cuda::ContextScope scope(context);
  cuda::Address address = 0;
  if (cuda::Result result = isInStreamOrder
                                ? cuda::driver().cuMemAllocAsync(&address, bytes, nullptr)
                                : cuda::driver().cuMemAlloc(&address, bytes))
    throw Error(cuda::driver().describe(result));
  return {std::bit_cast<void *>(address), [context, isInStreamOrder](void *memory) {
            cuda::ContextScope freeing(context);
            if (auto own = std::bit_cast<cuda::Address>(memory); isInStreamOrder)
              cuda::driver().cuMemFreeAsync(own, nullptr);
            else
              cuda::driver().cuMemFree(own);
          }};
}

nb::object allocateBuffer(DLTensor &tensor, bool isInStreamOrder) {
  auto *memory = new std::shared_ptr(allocateMemory(
      tensor.device, (byteSize(tensor) / lineBytes + 1) * lineBytes, isInStreamOrder));
  nb::capsule owner(memory,
                    [](void *own) noexcept { delete static_cast<std::shared_ptr<void> *>(own); });
  tensor.data = memory->get();
  std::vector<size_t> shape(tensor.shape, tensor.shape + tensor.ndim);
  return nb::cast(nb::ndarray<nb::array_api>(tensor.data, shape.size(), shape.data(), owner,
                                             nullptr, {tensor.dtype.code, tensor.dtype.bits, 1},
                                             tensor.device.device_type, tensor.device.device_id));
}

} // namespace sluice::python
