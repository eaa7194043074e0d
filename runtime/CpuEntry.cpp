// The functions behind every entry for the CPU.
#include "CpuEntry.h"
#include "Call.h"
#include "Launch.h"
#include "Workspace.h"

#include <algorithm>

using namespace sluice::runtime;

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
      scratchBytes = std::max(scratchBytes, perTask * taskCount(sizes, call.threads()));
  }
  return call.reserveWorkspace(scratchBytes);
}

static SluiceStatus run(const Call &call, const DLTensor *const *arguments,
                        KernelListener *listener = nullptr) {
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
  int32_t threads = call.threads();
  int64_t values[maxCheckValues];
  for (int64_t index = 0; index < call.variant.numKernels; ++index) {
    if (listener)
      listener->start();
    if (int32_t check = launch(call.context, call.variant.kernels[index].run, call.sizesOf(index),
                               threads, call.frame, scratch, values))
      return call.errors.failCheck(SLUICE_OUT_OF_RANGE, call.variant.checkMessages[check - 1],
                                   values);
  }
  call.context.bad_ids += badIds;
  return SLUICE_OK;
}

SLUICE_DEFINE_ENTRY_FUNCTIONS(sluice_runtime4_, sizeWorkspace, run)

SluiceStatus sluice::runtime::callWithListener(const SluiceEntry &entry, SluiceContext &context,
                                               const DLTensor *const *arguments,
                                               KernelListener &listener) {
  int32_t count = entry.num_inputs + entry.num_outputs;
  return withPlan(entry, &context, arguments, count, count, sizeWorkspace,
                  [&](const Call &call) { return run(call, arguments, &listener); });
}
