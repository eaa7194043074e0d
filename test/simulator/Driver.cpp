// A stand-in for the CUDA driver, for tests alone. It is no GPU: it runs the kernels' LLVM IR on
// one host thread, at once, and knows nothing of PTX, weak memory ordering or speed.
//
//   SLUICE_SIM_IR          the output of `--emit llvm` for the library that is loaded next
//   SLUICE_SIM_REVERSED    1 runs threads last to first
//   SLUICE_SIM_DEVICES     how many devices there are (2)
//   SLUICE_SIM_CAPABILITY  theirs (90)
#include "Grid.h"

#include <cuda.h>

#include <array>
#include <cstdlib>
#include <cstring>
#include <string_view>

struct CUctx_st {
  int references;
};
struct CUlib_st : simulator::Module {};
struct CUstream_st {};

extern "C" {
simulator::Counters sluice_simulator_counters;
CUstream sluice_simulator_last_stream;
}

namespace {

simulator::Counters &counters = sluice_simulator_counters;
simulator::Memory memory;
std::array<CUctx_st, 2> contexts;
thread_local std::vector<CUcontext> contextStack;
std::string lastError;

int setting(const char *name, int otherwise) {
  const char *text = std::getenv(name);
  return text ? static_cast<int>(std::strtol(text, nullptr, 10)) : otherwise;
}

CUresult refuse(CUresult result, const std::string &reason) {
  lastError = "simulator: " + reason;
  return result;
}

CUresult require(bool condition, const char *reason) {
  return condition ? CUDA_SUCCESS : refuse(CUDA_ERROR_INVALID_VALUE, reason);
}

CUresult requireContext() {
  return contextStack.empty() ? refuse(CUDA_ERROR_INVALID_CONTEXT, "no context is current")
                              : CUDA_SUCCESS;
}

CUresult wait() {
  ++counters.waits;
  return requireContext();
}

CUresult release(uint64_t address) {
  --counters.liveAllocations;
  return require(memory.release(address), "this was not allocated");
}

CUresult copy(void *target, const void *source, size_t bytes) {
  if (bytes == 0)
    return requireContext();
  if (!target || !source)
    return refuse(CUDA_ERROR_INVALID_VALUE, "a copy is out of bounds");
  std::memcpy(target, source, bytes);
  return requireContext();
}

} // namespace

// The names are the driver's, and `cuda.h` gives each its symbol.

CUresult cuInit(unsigned) {
  return setting("SLUICE_SIM_DEVICES", 2) > 0 ? CUDA_SUCCESS
                                              : refuse(CUDA_ERROR_NO_DEVICE, "there is no device");
}

CUresult cuGetErrorString(CUresult, const char **text) {
  *text = lastError.c_str();
  return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice *device, int ordinal) {
  *device = ordinal;
  return require(ordinal >= 0 && ordinal < std::ssize(contexts), "there is no such device");
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice) {
  int capability = setting("SLUICE_SIM_CAPABILITY", 90);
  bool isMajor = attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR;
  *value = isMajor ? capability / 10 : capability % 10;
  return require(isMajor || attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR,
                 "unknown attribute");
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) {
  *context = &contexts.at(device);
  ++(*context)->references;
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRelease(CUdevice device) {
  return require(contexts.at(device).references-- > 0, "the context was not retained");
}

CUresult cuCtxGetCurrent(CUcontext *context) {
  *context = contextStack.empty() ? nullptr : contextStack.back();
  return CUDA_SUCCESS;
}

CUresult cuCtxGetDevice(CUdevice *device) {
  *device = contextStack.empty() ? 0 : static_cast<int>(contextStack.back() - contexts.data());
  return requireContext();
}

CUresult cuCtxPushCurrent(CUcontext context) {
  contextStack.push_back(context);
  return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext *context) {
  if (CUresult result = requireContext())
    return result;
  *context = contextStack.back();
  contextStack.pop_back();
  return CUDA_SUCCESS;
}

CUresult cuCtxSynchronize() { return wait(); }

CUresult cuLibraryLoadData(CUlibrary *library, const void *image, CUjit_option *, void **, unsigned,
                           CUlibraryOption *, void **, unsigned) {
  std::string_view ptx = static_cast<const char *>(image);
  if (ptx.starts_with("\177ELF"))
    return refuse(CUDA_ERROR_NO_BINARY_FOR_GPU, "machine code cannot be run");
  auto module = std::make_unique<CUlib_st>();
  const char *path = std::getenv("SLUICE_SIM_IR");
  if (std::string problem = module->load(path ? path : ""); !problem.empty())
    return refuse(CUDA_ERROR_INVALID_PTX, problem);
  for (const auto &[name, kernel] : module->kernels)
    if (ptx.find(".entry " + name + "(") == std::string_view::npos)
      return refuse(CUDA_ERROR_INVALID_PTX, "the IR is of another library than the PTX");
  ++counters.liveLibraries;
  *library = module.release();
  return CUDA_SUCCESS;
}

CUresult cuLibraryUnload(CUlibrary library) {
  --counters.liveLibraries;
  delete library;
  return CUDA_SUCCESS;
}

CUresult cuLibraryGetKernel(CUkernel *kernel, CUlibrary library, const char *name) {
  auto found = library->kernels.find(name);
  if (found == library->kernels.end())
    return refuse(CUDA_ERROR_NOT_FOUND, "there is no such kernel");
  *kernel = reinterpret_cast<CUkernel>(&found->second);
  return CUDA_SUCCESS;
}

CUresult cuKernelGetFunction(CUfunction *function, CUkernel kernel) {
  *function = reinterpret_cast<CUfunction>(kernel);
  return requireContext();
}

CUresult cuLaunchKernel(CUfunction function, unsigned blocks, unsigned gridY, unsigned gridZ,
                        unsigned threads, unsigned blockY, unsigned blockZ, unsigned sharedBytes,
                        CUstream stream, void **parameters, void **extra) {
  const auto &kernel = *reinterpret_cast<const simulator::Kernel *>(function);
  if (CUresult result = requireContext())
    return result;
  if (gridY * gridZ * blockY * blockZ != 1 || sharedBytes != 0 || extra)
    return refuse(CUDA_ERROR_NOT_SUPPORTED, "this kind of launch is not simulated");
  if (blocks == 0 || blocks >> 31 || threads == 0 || threads > kernel.maxThreads)
    return refuse(CUDA_ERROR_INVALID_VALUE, "the grid or the block has an invalid size");
  ++counters.launches;
  sluice_simulator_last_stream = stream;
  counters.blocks = blocks;
  counters.blockThreads = threads;
  std::string fault =
      simulator::run({kernel, blocks, threads, parameters, setting("SLUICE_SIM_REVERSED", 0) != 0},
                     memory, counters);
  return fault.empty() ? CUDA_SUCCESS : refuse(CUDA_ERROR_LAUNCH_FAILED, fault);
}

CUresult cuMemAlloc(CUdeviceptr *address, size_t bytes) {
  if (CUresult result = bytes ? requireContext() : require(false, "the size is 0"))
    return result;
  *address = memory.allocate(bytes);
  if (!*address)
    return refuse(CUDA_ERROR_OUT_OF_MEMORY, "out of memory");
  ++counters.allocations;
  ++counters.liveAllocations;
  return CUDA_SUCCESS;
}

CUresult cuMemHostAlloc(void **address, size_t bytes, unsigned) {
  *address = memory.allocateMapped(bytes);
  ++counters.allocations;
  ++counters.liveAllocations;
  return requireContext();
}

CUresult cuMemFree(CUdeviceptr address) { return release(address); }
CUresult cuMemFreeHost(void *address) { return release(reinterpret_cast<uint64_t>(address)); }

CUresult cuMemcpyHtoDAsync(CUdeviceptr target, const void *source, size_t bytes, CUstream) {
  return copy(memory.find(target, bytes), source, bytes);
}

CUresult cuMemcpyDtoHAsync(void *target, CUdeviceptr source, size_t bytes, CUstream) {
  return copy(target, memory.find(source, bytes), bytes);
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr target, CUdeviceptr source, size_t bytes, CUstream) {
  return copy(memory.find(target, bytes), memory.find(source, bytes), bytes);
}

CUresult cuPointerGetAttribute(void *value, CUpointer_attribute attribute, CUdeviceptr address) {
  *static_cast<CUdeviceptr *>(value) = address;
  return require(attribute == CU_POINTER_ATTRIBUTE_DEVICE_POINTER && memory.find(address, 1),
                 "this is no device memory");
}

CUresult cuStreamCreate(CUstream *stream, unsigned) {
  *stream = new CUstream_st;
  return requireContext();
}

CUresult cuStreamDestroy(CUstream stream) {
  delete stream;
  return CUDA_SUCCESS;
}

CUresult cuStreamIsCapturing(CUstream, CUstreamCaptureStatus *status) {
  *status = CU_STREAM_CAPTURE_STATUS_NONE;
  return requireContext();
}

CUresult cuStreamSynchronize(CUstream) { return wait(); }

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *mode) {
  static thread_local CUstreamCaptureMode current = CU_STREAM_CAPTURE_MODE_GLOBAL;
  std::swap(current, *mode);
  return CUDA_SUCCESS;
}
