#pragma once

#include "CpuEntry.h"
#include "Run/Device.h"

#include "sluice/model.h"

namespace sluice {

/// The positions of the in-out inputs, then of the outputs.
std::vector<size_t> writtenArguments(const SluiceEntry &entry);

/// A call of an entry on host tensors, ready to be made any number of times. For a GPU, it works on
/// copies there.
class Invocation {
public:
  /// Checks the inputs' shapes and allocates the outputs. It updates copies of in-out inputs. A
  /// model's first input is a placeholder, and its weights follow the last.
  Invocation(const SluiceEntry &entry, std::vector<Tensor> inputs, int threads);
  Invocation(const Invocation &) = delete;
  ~Invocation() { sluice_context_release(&context); }

  /// On a GPU the call may still be running when this returns.
  void start();
  /// The same on the CPU, for an entry of the JIT.
  void start(runtime::KernelListener &listener);
  /// Waits for the calls that were started, and throws what they found.
  void finish();
  /// Of the written arguments.
  std::vector<NamedTensor> outputs() const;
  uint64_t badIds() const { return context.bad_ids; }
  /// Null for the CPU.
  Device *device() const { return gpu.get(); }
  size_t bytesMoved();

private:
  void orThrow(SluiceStatus status) const;
  void openModel(const SluiceModelEntry &own);
  void refreshViews();
  void moveToDevice();

  const SluiceEntry &entry;
  std::unique_ptr<Device> gpu;
  SluiceContext context = SLUICE_CONTEXT_INIT;
  std::vector<Tensor> tensors, weights;
  std::shared_ptr<SluiceModel> model;
  std::vector<DLTensor> views;
  std::vector<const DLTensor *> arguments;
};

} // namespace sluice
