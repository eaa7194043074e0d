// The functions behind every entry for a CUDA device.
#include "Call.h"
#include "Cuda/Images.h"
#include "Cuda/Scopes.h"
#include "Cuda/State.h"

#include <algorithm>

namespace sluice::runtime::cuda {
namespace {

constexpr int64_t gridWidth = (int64_t(1) << 31) - 1, gridHeight = 65535;

/// The workspace that a frame takes if it is too large for a kernel's parameters.
int64_t storedFrameBytes(const Call &call) {
  int64_t words = call.variant.frameWords;
  return words > maxFrameWords ? (words + 7) / 8 * 64 : 0;
}

/// After the temporaries come the stored frame, then the scratch of the running kernel.
SluiceStatus sizeWorkspace(Call &call) {
  int64_t scratchBytes = 0;
  for (int64_t index = 0; index < call.variant.numKernels; ++index) {
    auto sizes = call.sizesOf<KernelSizes>(index);
    if (sizes.blocks > gridWidth * gridHeight)
      return call.errors.fail(SLUICE_BAD_SHAPE,
                              "these shapes give rows too long or too many to address");
    scratchBytes = std::max(scratchBytes, sizes.scratchBytes);
  }
  return call.reserveWorkspace(storedFrameBytes(call) + scratchBytes);
}

/// The first argument with elements on another CUDA device than `device`, or -1.
int32_t findOtherDevice(const Call &call, const DLTensor *const *arguments, int device) {
  for (int32_t index = 0; index < call.entry.num_inputs + call.entry.num_outputs; ++index) {
    const DLTensor &tensor = *arguments[index];
    if (call.entry.arguments[index].kind == SLUICE_TENSOR && tensor.device.device_type == kDLCUDA &&
        tensor.device.device_id != device &&
        std::count(tensor.shape, tensor.shape + tensor.ndim, 0) == 0)
      return index;
  }
  return -1;
}

/// The id of the capture that the stream is in, or 0.
uint64_t findCapture(Stream stream) {
  int isCapturing = 0;
  unsigned long id = 0;
  return driver().cuStreamGetCaptureInfo(stream, &isCapturing, &id) == 0 && isCapturing ? id + 1
                                                                                        : 0;
}

SluiceStatus launchAll(const Call &call, State &state, const Kernel *kernels, Address workspace,
                       Address stop) {
  const auto &program = *static_cast<const Program *>(call.entry.program);
  auto launch = [&](int64_t index, int64_t blocks, int64_t threads, int64_t sharedBytes,
                    void **parameters) {
    Kernel kernel = kernels[program.kernels[index]];
    if (sharedBytes > usualSharedBytes)
      if (Result result = driver().cuKernelSetAttribute(sharedBytesAttribute, maxSharedBytes,
                                                        kernel, state.device))
        return result;
    ++state.launches;
    int64_t height = (blocks + gridWidth - 1) / gridWidth;
    return driver().cuLaunchKernel(
        reinterpret_cast<Function>(kernel), (blocks + height - 1) / height, height, 1, threads, 1,
        1, sharedBytes, static_cast<Stream>(call.context.stream), parameters, nullptr);
  };
  Address storedFrame = workspace + call.temporaryBytes();
  Address scratch = storedFrame + storedFrameBytes(call);
  bool isStored = storedFrameBytes(call) > 0;
  Result result = 0;
  for (int64_t next = 0; isStored && result == 0 && next < call.variant.frameWords;
       next += maxFrameWords) {
    constexpr int64_t storingThreads = 512;
    int64_t first = std::min(next, call.variant.frameWords - maxFrameWords);
    Address destination = storedFrame + 8 * first;
    void *parameters[] = {call.frame + first, &destination};
    result = launch(call.variant.numKernels, 1, storingThreads, 0, parameters);
  }
  for (int64_t index = 0; result == 0 && index < call.variant.numKernels; ++index) {
    auto sizes = call.sizesOf<KernelSizes>(index);
    void *frame = isStored ? static_cast<void *>(&storedFrame) : call.frame;
    void *parameters[] = {frame, &state.record, &scratch, &state.launches, &stop};
    if (sizes.blocks > 0)
      result = launch(index, sizes.blocks, sizes.blockThreads, sizes.sharedBytes, parameters);
  }
  return check(call.errors, result, "launch a kernel");
}

SluiceStatus run(const Call &call, const DLTensor *const *arguments) {
  const Errors &errors = call.errors;
  if (*driver().problem)
    return errors.fail(SLUICE_UNSUPPORTED, "needs a GPU, but %s", driver().problem);
  if (SluiceStatus status = call.bindAllMemory(arguments))
    return status;

  Context current = nullptr;
  if (SluiceStatus status = check(errors, driver().cuCtxGetCurrent(&current), "find the context"))
    return status;
  int32_t first = current ? -1 : findOtherDevice(call, arguments, 0);
  State *state = nullptr;
  if (SluiceStatus status = State::acquire(
          errors, call.context, current, first < 0 ? 0 : arguments[first]->device.device_id, state))
    return status;
  if (int32_t other = findOtherDevice(call, arguments, state->device); other >= 0)
    return errors.fail(SLUICE_BAD_DEVICE, "'%s' is on CUDA device %d, but the call runs on %d",
                       call.entry.arguments[other].name, arguments[other]->device.device_id,
                       state->device);

  ContextScope scope(current ? nullptr : state->cudaContext);
  auto *stream = static_cast<Stream>(call.context.stream);
  uint64_t capture = findCapture(stream);
  // A report waits for the running kernels, which may still find a failure at a lower position. A
  // stream that is being captured cannot be waited for.
  if (state->hasFailure() && !capture)
    if (SluiceStatus status = state->report(errors, call.context))
      return status;
  const Kernel *kernels = nullptr;
  if (SluiceStatus status =
          findKernels(errors, *static_cast<const Program *>(call.entry.program)->module,
                      state->capability, kernels))
    return status;
  Address workspace = 0, stop = 0;
  if (SluiceStatus status = state->findStop(errors, stream, capture, stop))
    return status;
  // Graphs may be replayed at once, so each owns its workspace.
  bool graphAllocates = capture && call.workspaceBytes > 0 && !call.context.workspace;
  if (SluiceStatus status =
          graphAllocates
              ? check(errors, driver().cuMemAllocAsync(&workspace, call.workspaceBytes, stream),
                      "allocate a workspace")
              : state->acquireWorkspace(errors, call.context, call.workspaceBytes, workspace))
    return status;
  call.placeTemporaries(static_cast<int64_t>(workspace));
  state->countsBadIds |= call.variant.badIdsSlot >= 0;
  SluiceStatus status = launchAll(call, *state, kernels, workspace, stop);
  if (graphAllocates)
    driver().cuMemFreeAsync(workspace, stream);
  return status;
}

} // namespace
} // namespace sluice::runtime::cuda

using sluice::runtime::Call;
namespace cuda = sluice::runtime::cuda;

SLUICE_DEFINE_ENTRY_FUNCTIONS(sluice_runtime4_cuda_, cuda::sizeWorkspace, cuda::run)
