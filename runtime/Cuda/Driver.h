// The CUDA driver, opened on first use. Nothing here needs the toolkit; a test holds every
// declaration against its `cuda.h`.
#pragma once

#include <cstddef>

struct CUctx_st;
struct CUevent_st;
struct CUfunc_st;
struct CUgraph_st;
struct CUgraphExec_st;
struct CUkern_st;
struct CUlib_st;
struct CUstream_st;

namespace sluice::runtime::cuda {

using Result = int;
using Address = unsigned long long;
using Context = CUctx_st *;
using Event = CUevent_st *;
using Function = CUfunc_st *;
using Graph = CUgraph_st *;
using RunnableGraph = CUgraphExec_st *;
using Kernel = CUkern_st *;
using Library = CUlib_st *;
using Stream = CUstream_st *;

constexpr Result outOfMemory = 2, invalidDevice = 101, notReady = 600;
constexpr int capabilityMajor = 75, capabilityMinor = 76;
constexpr int devicePointerAttribute = 3;
constexpr int sharedBytesAttribute = 8;
constexpr int relaxedCapture = 2;
constexpr unsigned nonBlockingStream = 1;
constexpr unsigned mappedHostMemory = 2;
constexpr unsigned blockingEvent = 1, untimedEvent = 2;

/// Each function's name in `cuda.h`, the suffix of the symbol behind that, and its parameters.
#define SLUICE_CUDA_FUNCTIONS(X)                                                                   \
  X(cuInit, , unsigned)                                                                            \
  X(cuGetErrorString, , Result, const char **)                                                     \
  X(cuDeviceGet, , int *, int)                                                                     \
  X(cuDeviceGetCount, , int *)                                                                     \
  X(cuDeviceGetAttribute, , int *, int, int)                                                       \
  X(cuDevicePrimaryCtxRetain, , Context *, int)                                                    \
  X(cuDevicePrimaryCtxRelease, _v2, int)                                                           \
  X(cuCtxGetCurrent, , Context *)                                                                  \
  X(cuCtxSetCurrent, , Context)                                                                    \
  X(cuCtxGetDevice, , int *)                                                                       \
  X(cuCtxPushCurrent, _v2, Context)                                                                \
  X(cuCtxPopCurrent, _v2, Context *)                                                               \
  X(cuCtxSynchronize, )                                                                            \
  X(cuLibraryLoadData, , Library *, const void *, int *, void **, unsigned, int *, void **,        \
    unsigned)                                                                                      \
  X(cuLibraryUnload, , Library)                                                                    \
  X(cuLibraryGetKernel, , Kernel *, Library, const char *)                                         \
  X(cuKernelGetFunction, , Function *, Kernel)                                                     \
  X(cuKernelSetAttribute, , int, int, Kernel, int)                                                 \
  X(cuLaunchKernel, , Function, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,        \
    unsigned, Stream, void **, void **)                                                            \
  X(cuMemAlloc, _v2, Address *, size_t)                                                            \
  X(cuMemFree, _v2, Address)                                                                       \
  X(cuMemAllocAsync, , Address *, size_t, Stream)                                                  \
  X(cuMemFreeAsync, , Address, Stream)                                                             \
  X(cuMemHostAlloc, , void **, size_t, unsigned)                                                   \
  X(cuMemFreeHost, , void *)                                                                       \
  X(cuMemcpyHtoDAsync, _v2, Address, const void *, size_t, Stream)                                 \
  X(cuMemcpyDtoHAsync, _v2, void *, Address, size_t, Stream)                                       \
  X(cuMemcpyDtoDAsync, _v2, Address, Address, size_t, Stream)                                      \
  X(cuMemcpy, , Address, Address, size_t)                                                          \
  X(cuMemcpyAsync, , Address, Address, size_t, Stream)                                             \
  X(cuMemsetD8Async, , Address, unsigned char, size_t, Stream)                                     \
  X(cuPointerGetAttribute, , void *, int, Address)                                                 \
  X(cuStreamCreate, , Stream *, unsigned)                                                          \
  X(cuStreamDestroy, _v2, Stream)                                                                  \
  X(cuStreamSynchronize, , Stream)                                                                 \
  X(cuStreamWaitEvent, , Stream, Event, unsigned)                                                  \
  X(cuStreamBeginCapture, _v2, Stream, int)                                                        \
  X(cuStreamEndCapture, , Stream, Graph *)                                                         \
  X(cuEventCreate, , Event *, unsigned)                                                            \
  X(cuEventDestroy, _v2, Event)                                                                    \
  X(cuEventRecord, , Event, Stream)                                                                \
  X(cuEventQuery, , Event)                                                                         \
  X(cuEventSynchronize, , Event)                                                                   \
  X(cuGraphDestroy, , Graph)                                                                       \
  X(cuGraphInstantiateWithFlags, , RunnableGraph *, Graph, unsigned long long)                     \
  X(cuGraphExecDestroy, , RunnableGraph)                                                           \
  X(cuGraphLaunch, , RunnableGraph, Stream)                                                        \
  X(cuThreadExchangeStreamCaptureMode, , int *)

/// The first forms of functions whose names `cuda.h` now gives to later ones. Every driver has
/// them.
#define SLUICE_FIRST_CUDA_FUNCTIONS(X)                                                             \
  X(cuStreamGetCaptureInfo, , Stream, int *, unsigned long *)                                      \
  X(cuEventElapsedTime, , float *, Event, Event)

struct Driver {
#define SLUICE_DECLARE(name, suffix, ...) Result (*name)(__VA_ARGS__);
  SLUICE_CUDA_FUNCTIONS(SLUICE_DECLARE)
  SLUICE_FIRST_CUDA_FUNCTIONS(SLUICE_DECLARE)
#undef SLUICE_DECLARE

  /// Such as `out of memory`.
  const char *describe(Result result) const;

  /// Why there is no GPU to use. If this is not empty, nothing else may be called.
  char problem[256];
};

const Driver &driver();

/// The context that the CUDA runtime and the frameworks use on a device.
struct PrimaryContext {
  /// It stays open until `close`, or else until the process ends.
  Result open(int ordinal);
  void close() const { driver().cuDevicePrimaryCtxRelease(device); }

  Context context = nullptr;
  int device = 0;
};

} // namespace sluice::runtime::cuda
