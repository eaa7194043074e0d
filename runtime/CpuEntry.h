#pragma once

#include "sluice/abi.h"

namespace sluice::runtime {

class KernelListener {
public:
  /// Called before each kernel, in order.
  virtual void start() = 0;

protected:
  ~KernelListener() = default;
};

/// The call of an entry that this very runtime serves, as the JIT's are.
SluiceStatus callWithListener(const SluiceEntry &entry, SluiceContext &context,
                              const DLTensor *const *arguments, KernelListener &listener);

} // namespace sluice::runtime
