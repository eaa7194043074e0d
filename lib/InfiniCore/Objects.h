// What stands behind the opaque pointers of `infiniop.h`.
#pragma once

#include "Ops/OpGraph.h"

#include "sluice/infiniop.h"

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/STLFunctionalExtras.h"
#include "llvm/ADT/Twine.h"

struct InfiniopHandle {
  DLDevice device;
};

struct InfiniopTensorDescriptor {
  /// With no data. Valid while this object is.
  DLTensor view(DLDevice device) const;

  infiniDtype_t dtype;
  std::vector<int64_t> shape, strides;
  /// Its distance from the caller's address.
  int64_t firstElement = 0;
};

/// A compiled op with one result.
struct InfiniopDescriptor {
  using Build = llvm::function_ref<sluice::OpGraph(llvm::ArrayRef<DLTensor> inputs)>;

  /// `tensors` are the result, then the inputs in the order of the op's graph.
  InfiniopDescriptor(DLDevice device, std::vector<InfiniopTensorDescriptor> tensors, Build build);
  InfiniopDescriptor(const InfiniopDescriptor &) = delete;
  ~InfiniopDescriptor();

  /// `data` has an address for each of `tensors`.
  void run(llvm::ArrayRef<const void *> data, void *stream);

  const DLDevice device;
  const std::vector<InfiniopTensorDescriptor> tensors;
  const sluice::OpGraph graph;
  const sluice::Library library;
  const SluiceEntry &entry;
  /// For a GPU, where a context holds the record of bad ids.
  SluiceContext context = SLUICE_CONTEXT_INIT;
};

namespace sluice::infiniop {

/// This thread's.
inline thread_local DLDevice currentDevice{kDLCPU, 0};

/// Ends the call if a run on the current GPU has met a bad id that is not yet reported.
void reportBadIds();

/// Ends the call that `guard` runs with this status, unless `holds`.
void require(bool holds, infiniStatus_t status, const llvm::Twine &message);
void requireNonNull(std::initializer_list<std::pair<const char *, const void *>> pointers);

/// No exception leaves it.
infiniStatus_t guard(llvm::function_ref<void()> call);

template <typename Object>
infiniStatus_t destroy(Object *object) {
  return guard([&] {
    requireNonNull({{"the object to destroy", object}});
    delete object;
  });
}

/// Nothing for a type that is neither a float nor an integer of a kind that kernels have.
std::optional<DLDataType> toNumberType(infiniDtype_t dtype);

} // namespace sluice::infiniop
