#include "Cuda/State.h"
#include "Cuda/Program.h"
#include "Cuda/Scopes.h"
#include "Workspace.h"

#include <algorithm>
#include <cstdlib>
#include <utility>

namespace sluice::runtime::cuda {
namespace {

State *stateOf(const SluiceContext &context) {
  return reinterpret_cast<State *>(sluice_device_state(&context));
}

Result clearRecord(const State &state, Stream stream) {
  ErrorRecord empty = {};
  empty.flag = state.flag;
  *state.flag = 0;
  Result result = driver().cuMemcpyHtoDAsync(state.record, &empty, sizeof empty, stream);
  return result ? result : driver().cuStreamSynchronize(stream);
}

Result setUp(State &state) {
  const Driver &cuda = driver();
  ContextScope current(state.cudaContext);
  SetUpScope scope;
  int major = 0, minor = 0;
  Result result = cuda.cuCtxGetDevice(&state.device);
  result = result ? result : cuda.cuDeviceGetAttribute(&major, capabilityMajor, state.device);
  result = result ? result : cuda.cuDeviceGetAttribute(&minor, capabilityMinor, state.device);
  state.capability = 10 * major + minor;
  result = result ? result : cuda.cuMemAlloc(&state.record, sizeof(ErrorRecord));
  result = result ? result
                  : cuda.cuMemHostAlloc(reinterpret_cast<void **>(&state.flag), sizeof *state.flag,
                                        mappedHostMemory);
  // The caller's stream may be capturing, and would only record the copy.
  Stream stream = nullptr;
  result = result ? result : cuda.cuStreamCreate(&stream, nonBlockingStream);
  if (result != 0)
    return result;
  result = clearRecord(state, stream);
  cuda.cuStreamDestroy(stream);
  return result;
}

void destroy(State *state) {
  const Driver &cuda = driver();
  if (state->record) {
    ContextScope current(state->cudaContext);
    SetUpScope scope;
    // A kernel may still be using this memory, on a stream that the caller has since destroyed.
    if (state->launches > state->launchesAwaited)
      cuda.cuCtxSynchronize();
    std::for_each_n(state->workspaces, state->numWorkspaces, cuda.cuMemFree);
    cuda.cuMemFree(state->record);
    if (state->stops)
      cuda.cuMemFree(state->stops);
    if (state->flag)
      cuda.cuMemFreeHost(state->flag);
  }
  if (state->retainsPrimary)
    PrimaryContext{state->cudaContext, state->device}.close();
  free(state);
}

void release(SluiceContext *context) {
  State *state = stateOf(*context);
  // A CPU library that finds a release function counts on it to free the host workspace too.
  auto *releaseRest = state->earlierRelease ? state->earlierRelease : releaseWorkspace;
  destroy(state);
  context->reserved[0] = 0;
  context->release = nullptr;
  releaseRest(context);
}

SluiceStatus synchronize(SluiceContext *context) {
  State &state = *stateOf(*context);
  ContextScope current(state.cudaContext);
  return state.report(Errors("synchronize", *context), *context);
}

SluiceStatus create(const Errors &errors, SluiceContext &context, Context current, int ordinal,
                    State *&state) {
  state = static_cast<State *>(calloc(1, sizeof(State)));
  if (!state)
    return errors.fail(SLUICE_OUT_OF_MEMORY, "cannot allocate the state of the context");
  state->header = {runtimeVersion, synchronize};
  state->cudaContext = current;
  SluiceStatus status = SLUICE_OK;
  if (PrimaryContext primary; !current) {
    Result result = primary.open(ordinal);
    status = result == invalidDevice
                 ? errors.fail(SLUICE_BAD_DEVICE, "there is no CUDA device %d", ordinal)
                 : check(errors, result, "open the device");
    state->cudaContext = primary.context;
    state->device = primary.device;
    state->retainsPrimary = status == SLUICE_OK;
  }
  status = status ? status : check(errors, setUp(*state), "set up the error record");
  if (status) {
    destroy(state);
    return status;
  }
  state->earlierRelease = context.release;
  context.release = release;
  context.reserved[0] = reinterpret_cast<uintptr_t>(state);
  return SLUICE_OK;
}

} // namespace

SluiceStatus State::acquire(const Errors &errors, SluiceContext &context, Context current,
                            int fallbackDevice, State *&state) {
  state = stateOf(context);
  if (!state)
    return create(errors, context, current, fallbackDevice, state);
  if (state->header.runtime_version != runtimeVersion)
    return errors.fail(SLUICE_INVALID_ARGUMENT, "the context serves a CUDA library of another "
                                                "release; use a context for each");
  if (current && current != state->cudaContext)
    return errors.fail(SLUICE_BAD_DEVICE, "the context serves another CUDA context than the "
                                          "current one; use a context for each");
  return SLUICE_OK;
}

SluiceStatus State::report(const Errors &errors, SluiceContext &context) {
  auto *stream = static_cast<Stream>(context.stream);
  if (SluiceStatus status = check(errors, driver().cuStreamSynchronize(stream), "wait for the GPU"))
    return status;
  launchesAwaited = launches;
  bool hasFailed = hasFailure();
  if (!hasFailed && !countsBadIds)
    return SLUICE_OK;
  ErrorRecord failure;
  Result result = driver().cuMemcpyDtoHAsync(&failure, record, sizeof failure, stream);
  result = result ? result : driver().cuStreamSynchronize(stream);
  result = result ? result : clearRecord(*this, stream);
  if (SluiceStatus status = check(errors, result, "read the error record"))
    return status;
  context.bad_ids += failure.badIds;
  if (!hasFailed)
    return SLUICE_OK;
  failure.text[sizeof failure.text - 1] = '\0';
  return errors.failAsRecorded(SLUICE_OUT_OF_RANGE, failure.text, failure.values);
}

SluiceStatus State::findStop(const Errors &errors, Stream stream, uint64_t capture, Address &stop) {
  // Two graphs share a word only if this many captures lie between them.
  constexpr size_t count = 1024, bytes = sizeof(int64_t);
  stop = record + offsetof(ErrorRecord, launch);
  if (!capture)
    return SLUICE_OK;
  Result result = 0;
  if (SetUpScope scope; !stops)
    result = driver().cuMemAlloc(&stops, count * bytes);
  stop = stops + capture % count * bytes;
  if (result == 0 && std::exchange(lastCapture, capture) != capture)
    result = driver().cuMemsetD8Async(stop, 0, bytes, stream);
  return check(errors, result, "prepare a capture");
}

SluiceStatus State::acquireWorkspace(const Errors &errors, const SluiceContext &context,
                                     int64_t bytes, Address &memory) {
  memory = reinterpret_cast<Address>(context.workspace);
  if (bytes == 0)
    return SLUICE_OK;
  if (SluiceStatus status = checkCallersWorkspace(errors, context, bytes))
    return status;
  Address seen = 0;
  if (memory && (driver().cuPointerGetAttribute(&seen, devicePointerAttribute, memory) != 0 ||
                 seen != memory))
    return errors.fail(SLUICE_BAD_DEVICE, "the workspace must be in the memory of the GPU");
  if (size_t needed = paddedWorkspaceSize(bytes); !memory && workspaceSize < needed) {
    SetUpScope scope;
    size_t size = std::max(needed, 2 * workspaceSize);
    if (Result result = driver().cuMemAlloc(&workspaces[numWorkspaces], size))
      return result == outOfMemory
                 ? errors.fail(SLUICE_OUT_OF_MEMORY,
                               "cannot allocate a workspace of %zu bytes on the GPU", size)
                 : check(errors, result, "allocate a workspace");
    ++numWorkspaces;
    workspaceSize = size;
  }
  memory = alignWorkspace(memory ? memory : workspaces[numWorkspaces - 1]);
  return SLUICE_OK;
}

} // namespace sluice::runtime::cuda
