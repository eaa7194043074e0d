#pragma once

#include "Cuda/Driver.h"
#include "Files/Tensor.h"

namespace sluice {

/// The first CUDA device, current on this thread while this object lives, and the memory that was
/// taken on it. All work goes to the default stream.
class Device {
public:
  using Address = runtime::cuda::Address;

  /// Throws if the machine has no GPU. `user` is named in that error.
  explicit Device(llvm::StringRef user);
  Device(const Device &) = delete;
  ~Device();

  Address allocate(size_t bytes);
  Address upload(const Tensor &tensor);
  void download(Address source, const Tensor &tensor) const;
  /// Does not wait.
  void copy(Address target, Address source, size_t bytes) const;
  void wait() const;

private:
  void orThrow(runtime::cuda::Result result, const llvm::Twine &action) const;

  const runtime::cuda::Driver &driver;
  runtime::cuda::PrimaryContext primary;
  std::vector<Address> allocations;
};

} // namespace sluice
