#include "Run/Device.h"
#include "Fail.h"

namespace sluice {

Device::Device(llvm::StringRef user) : driver(runtime::cuda::driver()) {
  if (*driver.problem)
    fail(user + ": needs a GPU, but " + driver.problem);
  orThrow(primary.open(0), "open the GPU");
  orThrow(driver.cuCtxPushCurrent(primary.context), "use the GPU");
}

Device::~Device() {
  llvm::for_each(allocations, driver.cuMemFree);
  runtime::cuda::Context context = nullptr;
  driver.cuCtxPopCurrent(&context);
  primary.close();
}

void Device::orThrow(runtime::cuda::Result result, const llvm::Twine &action) const {
  if (result != 0)
    fail("cannot " + action + ": " + driver.describe(result));
}

Device::Address Device::allocate(size_t bytes) {
  Address address = 0;
  orThrow(driver.cuMemAlloc(&address, std::max<size_t>(bytes, 1)),
          "allocate " + llvm::Twine(bytes) + " bytes on the GPU");
  return allocations.emplace_back(address);
}

Device::Address Device::upload(const Tensor &tensor) {
  Address address = allocate(tensor.byteSize());
  orThrow(driver.cuMemcpyHtoDAsync(address, tensor.data, tensor.byteSize(), nullptr),
          "copy an input to the GPU");
  wait();
  return address;
}

void Device::download(Address source, const Tensor &tensor) const {
  orThrow(driver.cuMemcpyDtoHAsync(tensor.data, source, tensor.byteSize(), nullptr),
          "copy a result from the GPU");
  wait();
}

void Device::copy(Address target, Address source, size_t bytes) const {
  orThrow(driver.cuMemcpyDtoDAsync(target, source, bytes, nullptr), "copy on the GPU");
}

void Device::wait() const { orThrow(driver.cuStreamSynchronize(nullptr), "wait for the GPU"); }

} // namespace sluice
