// The functions behind every entry for the CPU.
#include "Call.h"
#include "Launch.h"
#include "Machine.h"
#include "Workspace.h"

#include <algorithm>

using namespace sluice::runtime;

static int32_t threadsOf(const Call &call) {
  const auto &program = *static_cast<const Program *>(call.entry.program);
  int64_t threads = call.context.num_threads ? call.context.num_threads
                    : program.defaultThreads ? program.defaultThreads
                                             : defaultThreadCount();
  return static_cast<int32_t>(std::min<int64_t>(threads, SLUICE_MAX_THREADS));
}

/// Each task has its own scratch.
static SluiceStatus sizeWorkspace(Call &call) {
  int64_t scratchBytes = 0;
  for (int64_t index = 0; index < call.variant.numKernels; ++index) {
    KernelSizes sizes = call.sizesOf(index);
    int64_t perTask = std::min(sizes.scratchBytes, sizeLimit / SLUICE_MAX_THREADS);
    if (perTask < sizes.scratchBytes || sizes.rows >= sizeLimit)
      return call.errors.fail(SLUICE_BAD_SHAPE,
                              "these shapes give rows too long or too many to address");
    if (perTask > 0)
      scratchBytes = std::max(scratchBytes, perTask * taskCount(sizes, threadsOf(call)));
  }
  return call.reserveWorkspace(scratchBytes);
}

static SluiceStatus run(const Call &call, const DLTensor *const *arguments) {
  if (SluiceStatus status = call.bindAllMemory(arguments))
    return status;
  char *workspace = nullptr;
  if (SluiceStatus status =
          acquireWorkspace(call.errors, call.context, call.workspaceBytes, workspace))
    return status;
  call.placeTemporaries(reinterpret_cast<int64_t>(workspace));
  char *scratch = workspace + call.temporaryBytes();

  int64_t none = 0;
  int64_t &badIds = call.variant.badIdsSlot < 0 ? none : call.frame[call.variant.badIdsSlot];
  badIds = 0;
  int32_t threads = threadsOf(call);
  int64_t values[maxCheckValues];
  for (int64_t index = 0; index < call.variant.numKernels; ++index)
    if (int32_t check = launch(call.context, call.variant.kernels[index].run, call.sizesOf(index),
                               threads, call.frame, scratch, values))
      return call.errors.failCheck(SLUICE_OUT_OF_RANGE, call.variant.checkMessages[check - 1],
                                   values);
  call.context.bad_ids += badIds;
  return SLUICE_OK;
}

SLUICE_DEFINE_ENTRY_FUNCTIONS(sluice_runtime4_, sizeWorkspace, run)
