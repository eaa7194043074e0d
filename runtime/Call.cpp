// The functions behind every entry.
#include "Arguments.h"
#include "Launch.h"
#include "Machine.h"
#include "Workspace.h"

#include <algorithm>
#include <alloca.h>
#include <cstring>

namespace sluice::runtime {
namespace {

/// One call, from its plan to its last kernel.
struct Call {
  int64_t *wordsOf(int32_t argument) const { return frame + variant.argumentSlots[argument]; }

  KernelSizes sizesOf(const Kernel &kernel) const {
    KernelSizes sizes;
    memcpy(&sizes, frame + kernel.slot, sizeof sizes);
    return sizes;
  }

  /// Binds the inputs' shapes, and has the plan check them and derive every other size.
  SluiceStatus plan(const DLTensor *const *inputs) {
    for (int32_t index = 0; index < entry.num_inputs; ++index)
      if (SluiceStatus status =
              bindInputShape(errors, entry.arguments[index], inputs[index], wordsOf(index)))
        return status;
    int64_t values[maxCheckValues];
    if (int32_t check = variant.plan(frame, values))
      return errors.failCheck(SLUICE_BAD_SHAPE, variant.checkMessages[check - 1], values);

    // The workspace holds the temporaries, then the scratch of each task.
    int64_t scratchBytes = 0;
    for (int64_t index = 0; index < variant.numKernels; ++index) {
      KernelSizes sizes = sizesOf(variant.kernels[index]);
      int64_t perTask = std::min(sizes.scratchBytes, sizeLimit / SLUICE_MAX_THREADS);
      if (perTask < sizes.scratchBytes || sizes.rows >= sizeLimit)
        return errors.fail(SLUICE_BAD_SHAPE,
                           "these shapes give rows too long or too many to address");
      scratchBytes = std::max(scratchBytes, perTask * taskCount(sizes, threads));
    }
    workspaceBytes = frame[variant.temporaryBytesSlot] + scratchBytes;
    if (workspaceBytes >= sizeLimit)
      return errors.fail(SLUICE_BAD_SHAPE, "these shapes need a workspace of 2^56 bytes or more");
    return SLUICE_OK;
  }

  SluiceStatus bindAllMemory(const DLTensor *const *arguments) const {
    int32_t count = entry.num_inputs + entry.num_outputs;
    auto *ranges = static_cast<ByteRange *>(alloca(count * sizeof(ByteRange)));
    ByteRange workspace;
    if (context.workspace && workspaceBytes) {
      workspace.begin = reinterpret_cast<uintptr_t>(context.workspace);
      workspace.end =
          workspace.begin + std::min(context.workspace_size, paddedWorkspaceSize(workspaceBytes));
    }
    for (int32_t index = 0; index < count; ++index) {
      const SluiceArgument &argument = entry.arguments[index];
      if (index >= entry.num_inputs)
        if (SluiceStatus status =
                checkOutputShape(errors, argument, arguments[index], wordsOf(index)))
          return status;
      if (SluiceStatus status =
              bindMemory(errors, argument, *arguments[index], wordsOf(index), ranges[index]))
        return status;
      if (workspace.meets(ranges[index]))
        return errors.fail(SLUICE_BAD_LAYOUT, "the workspace overlaps '%s' in memory",
                           argument.name);
    }
    return checkOverlap(errors, entry, variant, frame, ranges);
  }

  SluiceStatus run(const DLTensor *const *arguments) const {
    if (SluiceStatus status = bindAllMemory(arguments))
      return status;
    char *workspace = nullptr;
    if (SluiceStatus status = acquireWorkspace(errors, context, workspaceBytes, workspace))
      return status;
    for (int64_t index = 0; index < variant.numTemporaries; ++index)
      frame[variant.temporarySlots[index]] += reinterpret_cast<int64_t>(workspace);
    char *scratch = workspace + frame[variant.temporaryBytesSlot];

    int64_t values[maxCheckValues];
    for (int64_t index = 0; index < variant.numKernels; ++index) {
      const Kernel &kernel = variant.kernels[index];
      if (int32_t check =
              launch(context, kernel.run, sizesOf(kernel), threads, frame, scratch, values))
        return errors.failCheck(SLUICE_OUT_OF_RANGE, variant.checkMessages[check - 1], values);
    }
    return SLUICE_OK;
  }

  SluiceStatus answer(size_t *place, size_t bytes) const {
    if (!place)
      return errors.fail(SLUICE_INVALID_ARGUMENT, "the place for the answer is a null pointer");
    *place = bytes;
    return SLUICE_OK;
  }

  const SluiceEntry &entry;
  const Variant &variant;
  SluiceContext &context;
  const Errors &errors;
  int32_t threads;
  int64_t *frame;
  int64_t workspaceBytes = 0;
};

/// Plans a call whose frame lives on this stack, and hands it to `finish`.
template <typename Finish>
SluiceStatus withPlan(const SluiceEntry &entry, SluiceContext *context,
                      const DLTensor *const *arguments, int32_t count, int32_t expectedCount,
                      Finish finish) {
  if (!context) {
    SluiceContext temporary = SLUICE_CONTEXT_INIT;
    SluiceStatus status = withPlan(entry, &temporary, arguments, count, expectedCount, finish);
    sluice_context_release(&temporary);
    return status;
  }
  Errors errors(entry, *context);
  if (count != expectedCount || (count > 0 && !arguments))
    return errors.fail(SLUICE_INVALID_ARGUMENT, "expects %d arguments, but got %d", expectedCount,
                       arguments ? count : 0);
  if (context->num_threads < 0)
    return errors.fail(SLUICE_INVALID_ARGUMENT, "num_threads must be 0 or more, but is %d",
                       context->num_threads);

  const auto &program = *static_cast<const Program *>(entry.program);
  const Variant *end = program.variants + program.numVariants;
  const Variant *variant = std::find_if(
      program.variants, end, [](const Variant &each) { return each.cpuLevel <= cpuLevel(); });
  if (variant == end)
    return errors.fail(SLUICE_UNSUPPORTED, "was compiled for x86-64-v%d, which this CPU lacks",
                       static_cast<int>(end[-1].cpuLevel));

  int64_t threads = context->num_threads     ? context->num_threads
                    : program.defaultThreads ? program.defaultThreads
                                             : defaultThreadCount();
  Call call{.entry = entry,
            .variant = *variant,
            .context = *context,
            .errors = errors,
            .threads = static_cast<int32_t>(std::min<int64_t>(threads, SLUICE_MAX_THREADS)),
            .frame = static_cast<int64_t *>(alloca(variant->frameWords * sizeof(int64_t)))};
  if (SluiceStatus status = call.plan(arguments))
    return status;
  return finish(call);
}

} // namespace
} // namespace sluice::runtime

using namespace sluice::runtime;

SluiceStatus sluice_runtime1_call(const SluiceEntry *entry, SluiceContext *context,
                                  const DLTensor *const *arguments, int32_t count) {
  return withPlan(*entry, context, arguments, count, entry->num_inputs + entry->num_outputs,
                  [&](const Call &call) { return call.run(arguments); });
}

SluiceStatus sluice_runtime1_output_shapes(const SluiceEntry *entry, SluiceContext *context,
                                           const DLTensor *const *inputs, int32_t count,
                                           int64_t *const *shapes) {
  return withPlan(*entry, context, inputs, count, entry->num_inputs, [&](const Call &call) {
    for (int32_t output = 0; output < entry->num_outputs; ++output) {
      const SluiceArgument &argument = entry->arguments[entry->num_inputs + output];
      if (argument.rank == 0)
        continue;
      if (!shapes || !shapes[output])
        return call.errors.fail(SLUICE_INVALID_ARGUMENT, "the place for the shape of '%s' is null",
                                argument.name);
      std::copy_n(call.wordsOf(entry->num_inputs + output) + extentsSlot(0, argument.rank),
                  argument.rank, shapes[output]);
    }
    return SLUICE_OK;
  });
}

SluiceStatus sluice_runtime1_workspace_size(const SluiceEntry *entry, SluiceContext *context,
                                            const DLTensor *const *inputs, int32_t count,
                                            size_t *bytes) {
  return withPlan(*entry, context, inputs, count, entry->num_inputs, [&](const Call &call) {
    return call.answer(bytes, paddedWorkspaceSize(call.workspaceBytes));
  });
}

SluiceStatus sluice_runtime1_bytes_moved(const SluiceEntry *entry, SluiceContext *context,
                                         const DLTensor *const *inputs, int32_t count,
                                         size_t *bytes) {
  return withPlan(*entry, context, inputs, count, entry->num_inputs, [&](const Call &call) {
    size_t total = 0;
    for (int64_t index = 0; index < call.variant.numKernels; ++index)
      total += call.sizesOf(call.variant.kernels[index]).bytesMoved;
    return call.answer(bytes, total);
  });
}
