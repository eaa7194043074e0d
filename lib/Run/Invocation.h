#pragma once

#include "Files/Tensor.h"

namespace sluice {

/// A call of an entry on host tensors, ready to be made any number of times.
class Invocation {
public:
  /// Checks the inputs' shapes and allocates the outputs.
  Invocation(const SluiceEntry &entry, std::vector<Tensor> inputs, int threads);
  Invocation(const Invocation &) = delete;
  ~Invocation() { sluice_context_release(&context); }

  void run();
  std::vector<NamedTensor> outputs() const;
  size_t bytesMoved();

private:
  void orThrow(SluiceStatus status) const;
  void refreshViews();

  const SluiceEntry &entry;
  SluiceContext context = SLUICE_CONTEXT_INIT;
  std::vector<Tensor> tensors;
  std::vector<DLTensor> views;
  std::vector<const DLTensor *> arguments;
};

} // namespace sluice
