// The CUDA driver, opened on first use. Nothing here needs the toolkit; a test holds every
// declaration against its `cuda.h`.
#pragma once

#include <cstddef>

struct CUctx_st;
struct CUfunc_st;
struct CUkern_st;
struct CUlib_st;
struct CUstream_st;

namespace sluice::runtime::cuda {

using Result = int;
using Address = unsigned long long;
using Context = CUctx_st *;
using Function = CUfunc_st *;
using Kernel = CUkern_st *;
using Library = CUlib_st *;
using Stream = CUstream_st *;

constexpr Result outOfMemory = 2;
constexpr int capabilityMajor = 75, capabilityMinor = 76;
constexpr int devicePointerAttribute = 3;
constexpr int relaxedCapture = 2;
constexpr unsigned nonBlockingStream = 1;
constexpr unsigned mappedHostMemory = 2;

/// Each function's name in `cuda.h`, the suffix of the symbol behind that, and its parameters.
#define SLUICE_CUDA_FUNCTIONS(X)                                                                   \
  X(cuInit, , unsigned)                                                                            \
  X(cuGetErrorString, , Result, const char **)                                                     \
  X(cuDeviceGet, , int *, int)                                                                     \
  X(cuDeviceGetAttribute, , int *, int, int)                                                       \
  X(cuDevicePrimaryCtxRetain, , Context *, int)                                                    \
  X(cuDevicePrimaryCtxRelease, _v2, int)                                                           \
  X(cuCtxGetCurrent, , Context *)                                                                  \
  X(cuCtxGetDevice, , int *)                                                                       \
  X(cuCtxPushCurrent, _v2, Context)                                                                \
  X(cuCtxPopCurrent, _v2, Context *)                                                               \
  X(cuCtxSynchronize, )                                                                            \
  X(cuLibraryLoadData, , Library *, const void *, int *, void **, unsigned, int *, void **,        \
    unsigned)                                                                                      \
  X(cuLibraryUnload, , Library)                                                                    \
  X(cuLibraryGetKernel, , Kernel *, Library, const char *)                                         \
  X(cuKernelGetFunction, , Function *, Kernel)                                                     \
  X(cuLaunchKernel, , Function, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,        \
    unsigned, Stream, void **, void **)                                                            \
  X(cuMemAlloc, _v2, Address *, size_t)                                                            \
  X(cuMemFree, _v2, Address)                                                                       \
  X(cuMemHostAlloc, , void **, size_t, unsigned)                                                   \
  X(cuMemFreeHost, , void *)                                                                       \
  X(cuMemcpyHtoDAsync, _v2, Address, const void *, size_t, Stream)                                 \
  X(cuMemcpyDtoHAsync, _v2, void *, Address, size_t, Stream)                                       \
  X(cuMemcpyDtoDAsync, _v2, Address, Address, size_t, Stream)                                      \
  X(cuPointerGetAttribute, , void *, int, Address)                                                 \
  X(cuStreamCreate, , Stream *, unsigned)                                                          \
  X(cuStreamDestroy, _v2, Stream)                                                                  \
  X(cuStreamIsCapturing, , Stream, int *)                                                          \
  X(cuStreamSynchronize, , Stream)                                                                 \
  X(cuThreadExchangeStreamCaptureMode, , int *)

struct Driver {
#define SLUICE_DECLARE(name, suffix, ...) Result (*name)(__VA_ARGS__);
  SLUICE_CUDA_FUNCTIONS(SLUICE_DECLARE)
#undef SLUICE_DECLARE

  /// Such as `out of memory`.
  const char *describe(Result result) const;

  /// Why there is no GPU to use. If this is not empty, nothing else may be called.
  char problem[256];
};

const Driver &driver();

} // namespace sluice::runtime::cuda
