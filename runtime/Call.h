// The part of a call that is the same on every target: its plan, and the checks of its arguments.
#pragma once

#include "Errors.h"
#include "Owned.h"
#include "Program.h"

#include <alloca.h>
#include <cstring>

namespace sluice::runtime {

struct Call {
  int64_t *wordsOf(int32_t argument) const { return frame + variant.argumentSlots[argument]; }
  int64_t temporaryBytes() const { return frame[variant.temporaryBytesSlot]; }

  template <typename Sizes = KernelSizes>
  Sizes sizesOf(int64_t kernel) const {
    Sizes sizes;
    memcpy(&sizes, frame + variant.kernels[kernel].slot, sizeof sizes);
    return sizes;
  }

  const Program &program() const { return *static_cast<const Program *>(entry.program); }
  /// On the CPU.
  int32_t threads() const;

  /// Binds the inputs' shapes, and has the plan check them and derive every other size.
  SluiceStatus plan(const DLTensor *const *inputs) const;
  /// The workspace holds the temporaries, then this much for the target's own use.
  SluiceStatus reserveWorkspace(int64_t extraBytes);
  /// Checks the outputs' shapes and all memory, and completes the arguments in the frame.
  SluiceStatus bindAllMemory(const DLTensor *const *arguments) const;
  void placeTemporaries(int64_t workspaceAddress) const;

  SluiceStatus answerOutputShapes(int64_t *const *shapes) const;
  SluiceStatus answerWorkspaceSize(size_t *bytes) const;
  SluiceStatus answerBytesMoved(size_t *bytes) const;

  const SluiceEntry &entry;
  const Variant &variant;
  SluiceContext &context;
  const Errors &errors;
  int64_t *frame;
  int64_t workspaceBytes = 0;
};

/// Checks what does not depend on the tensors, and finds the best variant for this CPU.
SluiceStatus startCall(const Errors &errors, const SluiceEntry &entry, const SluiceContext &context,
                       const DLTensor *const *arguments, int32_t count, int32_t expectedCount,
                       const Variant *&variant);

/// Waits for what a context has running, and frees it. Returns the first failure.
SluiceStatus endContext(SluiceContext &context, SluiceStatus status);

/// Plans a call, with its frame on this stack unless that is huge, and hands it to `finish`.
/// `sizeWorkspace` is the target's part of the plan.
template <typename Finish>
SluiceStatus withPlan(const SluiceEntry &entry, SluiceContext *context,
                      const DLTensor *const *arguments, int32_t count, int32_t expectedCount,
                      SluiceStatus (*sizeWorkspace)(Call &), Finish finish) {
  if (!context) {
    SluiceContext temporary = SLUICE_CONTEXT_INIT;
    return endContext(temporary, withPlan(entry, &temporary, arguments, count, expectedCount,
                                          sizeWorkspace, finish));
  }
  Errors errors(entry.name, *context);
  const Variant *variant = nullptr;
  if (SluiceStatus status =
          startCall(errors, entry, *context, arguments, count, expectedCount, variant))
    return status;
  constexpr size_t maxStackBytes = 256 << 10;
  size_t bytes = variant->frameWords * sizeof(int64_t);
  Owned<int64_t> large =
      bytes > maxStackBytes ? allocateArray<int64_t>(variant->frameWords) : nullptr;
  if (bytes > maxStackBytes && !large)
    return errors.fail(SLUICE_OUT_OF_MEMORY, "cannot allocate %zu bytes for the call", bytes);
  Call call{.entry = entry,
            .variant = *variant,
            .context = *context,
            .errors = errors,
            .frame = large ? large.get() : static_cast<int64_t *>(alloca(bytes))};
  if (SluiceStatus status = call.plan(arguments))
    return status;
  if (SluiceStatus status = sizeWorkspace(call))
    return status;
  return finish(call);
}

} // namespace sluice::runtime

/// Defines the four functions behind a target's entries.
#define SLUICE_DEFINE_ENTRY_FUNCTIONS(prefix, sizeWorkspace, run)                                  \
  SluiceStatus prefix##call(const SluiceEntry *entry, SluiceContext *context,                      \
                            const DLTensor *const *arguments, int32_t count) {                     \
    return withPlan(*entry, context, arguments, count, entry->num_inputs + entry->num_outputs,     \
                    sizeWorkspace, [&](const Call &call) { return run(call, arguments); });        \
  }                                                                                                \
  SluiceStatus prefix##output_shapes(const SluiceEntry *entry, SluiceContext *context,             \
                                     const DLTensor *const *inputs, int32_t count,                 \
                                     int64_t *const *shapes) {                                     \
    return withPlan(*entry, context, inputs, count, entry->num_inputs, sizeWorkspace,              \
                    [&](const Call &call) { return call.answerOutputShapes(shapes); });            \
  }                                                                                                \
  SluiceStatus prefix##workspace_size(const SluiceEntry *entry, SluiceContext *context,            \
                                      const DLTensor *const *inputs, int32_t count,                \
                                      size_t *bytes) {                                             \
    return withPlan(*entry, context, inputs, count, entry->num_inputs, sizeWorkspace,              \
                    [&](const Call &call) { return call.answerWorkspaceSize(bytes); });            \
  }                                                                                                \
  SluiceStatus prefix##bytes_moved(const SluiceEntry *entry, SluiceContext *context,               \
                                   const DLTensor *const *inputs, int32_t count, size_t *bytes) {  \
    return withPlan(*entry, context, inputs, count, entry->num_inputs, sizeWorkspace,              \
                    [&](const Call &call) { return call.answerBytesMoved(bytes); });               \
  }
