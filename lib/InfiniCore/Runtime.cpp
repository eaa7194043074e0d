// InfiniCore's calls for devices, streams, events, memory and graphs. On the CPU all work is done
// at once, so there are no events or graphs, and a stream is null.
#include "Cuda/Driver.h"
#include "InfiniCore/Objects.h"

#include <bit>
#include <cstdlib>
#include <cstring>

using namespace llvm;
using namespace sluice::infiniop;
namespace cuda = sluice::runtime::cuda;

namespace {

using Pointers = std::initializer_list<std::pair<const char *, const void *>>;

cuda::Stream streamOf(void *stream) { return static_cast<cuda::Stream>(stream); }
cuda::Event eventOf(void *event) { return static_cast<cuda::Event>(event); }
cuda::Address addressOf(const void *memory) { return reinterpret_cast<uintptr_t>(memory); }

void requireSuccess(cuda::Result result) {
  if (result != 0)
    require(false, INFINI_STATUS_INTERNAL_ERROR, cuda::driver().describe(result));
}

void lacking() {
  require(false, INFINI_STATUS_NOT_IMPLEMENTED, "the CPU has no events and no graphs");
}
void nothing() {}

infiniStatus_t dispatch(Pointers needed, function_ref<void()> onCpu,
                        function_ref<cuda::Result(const cuda::Driver &)> onGpu) {
  return guard([&] {
    requireNonNull(needed);
    if (currentDevice.device_type == kDLCPU)
      return onCpu();
    requireSuccess(onGpu(cuda::driver()));
  });
}

/// After a wait, which is where a GPU's bad ids come to light.
cuda::Result withReport(cuda::Result waited) {
  if (waited == 0)
    reportBadIds();
  return waited;
}

void allocateOnHost(void **memory, size_t bytes) {
  *memory = malloc(std::max<size_t>(bytes, 1));
  require(*memory, INFINI_STATUS_INTERNAL_ERROR,
          "there are no " + Twine(bytes) + " bytes of memory");
}

infiniStatus_t
allocate(void **memory, size_t bytes,
         function_ref<cuda::Result(const cuda::Driver &, cuda::Address *, size_t)> onGpu) {
  return dispatch(
      {{"memory", memory}}, [&] { allocateOnHost(memory, bytes); },
      [&](const cuda::Driver &driver) {
        cuda::Address address = 0;
        cuda::Result result = onGpu(driver, &address, std::max<size_t>(bytes, 1));
        *memory = std::bit_cast<void *>(address);
        return result;
      });
}

infiniStatus_t release(void *memory, function_ref<cuda::Result(const cuda::Driver &)> onGpu) {
  return memory ? dispatch({}, [&] { free(memory); }, onGpu) : INFINI_STATUS_SUCCESS;
}

infiniStatus_t copy(void *target, const void *source, size_t bytes,
                    function_ref<cuda::Result(const cuda::Driver &)> onGpu) {
  return bytes ? dispatch(
                     {{"target", target}, {"source", source}},
                     [&] { memcpy(target, source, bytes); }, onGpu)
               : INFINI_STATUS_SUCCESS;
}

int countDevices(int kind) {
  int count = kind == INFINI_DEVICE_CPU ? 1 : 0;
  if (kind == INFINI_DEVICE_NVIDIA && !*cuda::driver().problem)
    requireSuccess(cuda::driver().cuDeviceGetCount(&count));
  return count;
}

} // namespace

// Everything starts on first use.
infiniStatus_t infinirtInit() { return INFINI_STATUS_SUCCESS; }

infiniStatus_t infinirtGetDeviceCount(infiniDevice_t device, int *count) {
  return guard([&] {
    requireNonNull({{"count", count}});
    *count = countDevices(device);
  });
}

infiniStatus_t infinirtGetAllDeviceCount(int *counts) {
  return guard([&] {
    requireNonNull({{"counts", counts}});
    for (int kind = 0; kind < INFINI_DEVICE_TYPE_COUNT; ++kind)
      counts[kind] = countDevices(kind);
  });
}

infiniStatus_t infinirtSetDevice(infiniDevice_t device, int id) {
  return guard([&] {
    bool isGpu = device == INFINI_DEVICE_NVIDIA;
    require(isGpu || device == INFINI_DEVICE_CPU, INFINI_STATUS_DEVICE_TYPE_NOT_SUPPORTED,
            "device type " + Twine(static_cast<int>(device)) +
                " has no backend; there are CPU and NVIDIA");
    if (isGpu)
      require(!*cuda::driver().problem, INFINI_STATUS_DEVICE_NOT_FOUND, cuda::driver().problem);
    require(id >= 0 && id < countDevices(device), INFINI_STATUS_DEVICE_NOT_FOUND,
            Twine("there is no ") + (isGpu ? "NVIDIA" : "CPU") + " device " + Twine(id));
    // As `cudaSetDevice` does, it keeps the primary context for good.
    if (cuda::PrimaryContext primary; isGpu) {
      requireSuccess(primary.open(id));
      requireSuccess(cuda::driver().cuCtxSetCurrent(primary.context));
    }
    currentDevice = {isGpu ? kDLCUDA : kDLCPU, id};
  });
}

infiniStatus_t infinirtGetDevice(infiniDevice_t *device, int *id) {
  if (device)
    *device = currentDevice.device_type == kDLCPU ? INFINI_DEVICE_CPU : INFINI_DEVICE_NVIDIA;
  if (id)
    *id = currentDevice.device_id;
  return INFINI_STATUS_SUCCESS;
}

infiniStatus_t infinirtDeviceSynchronize() {
  return dispatch({}, nothing, [](auto &driver) { return withReport(driver.cuCtxSynchronize()); });
}

infiniStatus_t infinirtStreamCreate(infinirtStream_t *stream) {
  return dispatch(
      {{"stream", stream}}, [&] { *stream = nullptr; },
      [&](auto &driver) {
        return driver.cuStreamCreate(reinterpret_cast<cuda::Stream *>(stream), 0);
      });
}

infiniStatus_t infinirtStreamDestroy(infinirtStream_t stream) {
  return dispatch({}, nothing,
                  [&](auto &driver) { return driver.cuStreamDestroy(streamOf(stream)); });
}

infiniStatus_t infinirtStreamSynchronize(infinirtStream_t stream) {
  return dispatch({}, nothing, [&](auto &driver) {
    return withReport(driver.cuStreamSynchronize(streamOf(stream)));
  });
}

infiniStatus_t infinirtStreamWaitEvent(infinirtStream_t stream, infinirtEvent_t event) {
  return dispatch({}, lacking, [&](auto &driver) {
    return driver.cuStreamWaitEvent(streamOf(stream), eventOf(event), 0);
  });
}

infiniStatus_t infinirtEventCreate(infinirtEvent_t *event) {
  return infinirtEventCreateWithFlags(event, INFINIRT_EVENT_DEFAULT);
}

infiniStatus_t infinirtEventCreateWithFlags(infinirtEvent_t *event, uint32_t flags) {
  unsigned own = (flags & INFINIRT_EVENT_DISABLE_TIMING ? cuda::untimedEvent : 0) |
                 (flags & INFINIRT_EVENT_BLOCKING_SYNC ? cuda::blockingEvent : 0);
  return dispatch({{"event", event}}, lacking, [&](auto &driver) {
    return driver.cuEventCreate(reinterpret_cast<cuda::Event *>(event), own);
  });
}

infiniStatus_t infinirtEventRecord(infinirtEvent_t event, infinirtStream_t stream) {
  return dispatch({}, lacking, [&](auto &driver) {
    return driver.cuEventRecord(eventOf(event), streamOf(stream));
  });
}

infiniStatus_t infinirtEventQuery(infinirtEvent_t event, infinirtEventStatus_t *status) {
  return dispatch({{"status", status}}, lacking, [&](auto &driver) {
    cuda::Result result = driver.cuEventQuery(eventOf(event));
    *status = result == 0 ? INFINIRT_EVENT_COMPLETE : INFINIRT_EVENT_NOT_READY;
    return result == cuda::notReady ? 0 : result;
  });
}

infiniStatus_t infinirtEventSynchronize(infinirtEvent_t event) {
  return dispatch({}, lacking,
                  [&](auto &driver) { return driver.cuEventSynchronize(eventOf(event)); });
}

infiniStatus_t infinirtEventDestroy(infinirtEvent_t event) {
  return dispatch({}, lacking, [&](auto &driver) { return driver.cuEventDestroy(eventOf(event)); });
}

infiniStatus_t infinirtEventElapsedTime(float *milliseconds, infinirtEvent_t start,
                                        infinirtEvent_t end) {
  return dispatch({{"milliseconds", milliseconds}}, lacking, [&](auto &driver) {
    return driver.cuEventElapsedTime(milliseconds, eventOf(start), eventOf(end));
  });
}

infiniStatus_t infinirtMalloc(void **memory, size_t bytes) {
  return allocate(memory, bytes, [](auto &driver, cuda::Address *address, size_t size) {
    return driver.cuMemAlloc(address, size);
  });
}

infiniStatus_t infinirtMallocAsync(void **memory, size_t bytes, infinirtStream_t stream) {
  return allocate(memory, bytes, [&](auto &driver, cuda::Address *address, size_t size) {
    return driver.cuMemAllocAsync(address, size, streamOf(stream));
  });
}

infiniStatus_t infinirtMallocHost(void **memory, size_t bytes) {
  return dispatch(
      {{"memory", memory}}, [&] { allocateOnHost(memory, bytes); },
      [&](auto &driver) { return driver.cuMemHostAlloc(memory, std::max<size_t>(bytes, 1), 0); });
}

infiniStatus_t infinirtFree(void *memory) {
  return release(memory, [&](auto &driver) { return driver.cuMemFree(addressOf(memory)); });
}

infiniStatus_t infinirtFreeAsync(void *memory, infinirtStream_t stream) {
  return release(memory, [&](auto &driver) {
    return driver.cuMemFreeAsync(addressOf(memory), streamOf(stream));
  });
}

infiniStatus_t infinirtFreeHost(void *memory) {
  return release(memory, [&](auto &driver) { return driver.cuMemFreeHost(memory); });
}

// The driver tells the kind of a copy from its addresses.
infiniStatus_t infinirtMemcpy(void *target, const void *source, size_t bytes,
                              infinirtMemcpyKind_t) {
  return copy(target, source, bytes, [&](auto &driver) {
    return driver.cuMemcpy(addressOf(target), addressOf(source), bytes);
  });
}

infiniStatus_t infinirtMemcpyAsync(void *target, const void *source, size_t bytes,
                                   infinirtMemcpyKind_t, infinirtStream_t stream) {
  return copy(target, source, bytes, [&](auto &driver) {
    return driver.cuMemcpyAsync(addressOf(target), addressOf(source), bytes, streamOf(stream));
  });
}

infiniStatus_t infinirtStreamBeginCapture(infinirtStream_t stream,
                                          infinirtStreamCaptureMode_t mode) {
  return dispatch({}, lacking, [&](auto &driver) {
    return driver.cuStreamBeginCapture(streamOf(stream), mode);
  });
}

infiniStatus_t infinirtStreamEndCapture(infinirtStream_t stream, infinirtGraph_t *graph) {
  return dispatch({{"graph", graph}}, lacking, [&](auto &driver) {
    return driver.cuStreamEndCapture(streamOf(stream), reinterpret_cast<cuda::Graph *>(graph));
  });
}

infiniStatus_t infinirtGraphDestroy(infinirtGraph_t graph) {
  return dispatch({}, lacking, [&](auto &driver) {
    return driver.cuGraphDestroy(static_cast<cuda::Graph>(graph));
  });
}

infiniStatus_t infinirtGraphInstantiate(infinirtGraphExec_t *runnable, infinirtGraph_t graph,
                                        infinirtGraphNode_t *, char *, size_t) {
  return dispatch({{"runnable", runnable}}, lacking, [&](auto &driver) {
    return driver.cuGraphInstantiateWithFlags(reinterpret_cast<cuda::RunnableGraph *>(runnable),
                                              static_cast<cuda::Graph>(graph), 0);
  });
}

infiniStatus_t infinirtGraphExecDestroy(infinirtGraphExec_t runnable) {
  return dispatch({}, lacking, [&](auto &driver) {
    return driver.cuGraphExecDestroy(static_cast<cuda::RunnableGraph>(runnable));
  });
}

infiniStatus_t infinirtGraphLuanch(infinirtGraphExec_t runnable, infinirtStream_t stream) {
  return dispatch({}, lacking, [&](auto &driver) {
    return driver.cuGraphLaunch(static_cast<cuda::RunnableGraph>(runnable), streamOf(stream));
  });
}
