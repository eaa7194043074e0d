// A stand-in for the CUDA driver, for tests alone. It is no GPU: it runs the kernels' LLVM IR on
// one host thread, at once, and knows nothing of PTX, weak memory ordering or speed.
//
//   SLUICE_SIM_IR          the output of `--emit llvm` for the library that is loaded next
//   SLUICE_SIM_REVERSED    1 runs threads last to first
//   SLUICE_SIM_DEVICES     how many devices there are (2)
//   SLUICE_SIM_CAPABILITY  theirs (90)
#include "Grid.h"
#include "Streams.h"

#include <array>
#include <bit>
#include <cstdlib>
#include <cstring>
#include <string_view>

struct CUctx_st {
  int references;
};
struct CUlib_st : simulator::Module {};

extern "C" {
simulator::Counters sluice_simulator_counters;
CUstream sluice_simulator_last_stream;
}

using simulator::enqueue, simulator::refuse, simulator::requireContext;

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

CUresult require(bool condition, const char *reason) {
  return condition ? CUDA_SUCCESS : refuse(CUDA_ERROR_INVALID_VALUE, reason);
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

CUresult simulator::refuse(CUresult result, const std::string &reason) {
  lastError = "simulator: " + reason;
  return result;
}

CUresult simulator::requireContext() {
  return contextStack.empty() ? refuse(CUDA_ERROR_INVALID_CONTEXT, "no context is current")
                              : CUDA_SUCCESS;
}

CUresult simulator::wait() {
  ++counters.waits;
  return requireContext();
}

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
  return ordinal >= 0 && ordinal < std::ssize(contexts)
             ? CUDA_SUCCESS
             : refuse(CUDA_ERROR_INVALID_DEVICE, "there is no such device");
}

CUresult cuDeviceGetCount(int *count) {
  *count = contexts.size();
  return CUDA_SUCCESS;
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

CUresult cuCtxSetCurrent(CUcontext context) {
  contextStack.resize(std::max<size_t>(contextStack.size(), 1));
  contextStack.back() = context;
  return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext *context) {
  if (CUresult result = requireContext())
    return result;
  *context = contextStack.back();
  contextStack.pop_back();
  return CUDA_SUCCESS;
}

CUresult cuCtxSynchronize() { return simulator::wait(); }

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

CUresult cuKernelSetAttribute(CUfunction_attribute attribute, int value, CUkernel kernel,
                              CUdevice) {
  if (attribute != CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES ||
      static_cast<unsigned>(value) > simulator::mostSharedBytes)
    return refuse(CUDA_ERROR_INVALID_VALUE, "the attribute cannot have that value");
  reinterpret_cast<simulator::Kernel *>(kernel)->maxSharedBytes = value;
  return CUDA_SUCCESS;
}

CUresult cuLaunchKernel(CUfunction function, unsigned blocks, unsigned gridY, unsigned gridZ,
                        unsigned threads, unsigned blockY, unsigned blockZ, unsigned sharedBytes,
                        CUstream stream, void **parameters, void **extra) {
  const auto &kernel = *reinterpret_cast<const simulator::Kernel *>(function);
  if (CUresult result = requireContext())
    return result;
  if (gridY * gridZ * blockY * blockZ != 1 || extra)
    return refuse(CUDA_ERROR_NOT_SUPPORTED, "this kind of launch is not simulated");
  if (blocks == 0 || blocks >> 31 || threads == 0 || threads > kernel.maxThreads)
    return refuse(CUDA_ERROR_INVALID_VALUE, "the grid or the block has an invalid size");
  if (sharedBytes > kernel.maxSharedBytes)
    return refuse(CUDA_ERROR_INVALID_VALUE, "the kernel has not asked for so much shared memory");
  sluice_simulator_last_stream = stream;
  std::vector<std::vector<char>> values;
  for (size_t bytes : kernel.valueBytes) {
    const auto *value = static_cast<const char *>(parameters[values.size()]);
    values.emplace_back(value, value + (bytes ? bytes : sizeof(uint64_t)));
  }
  return enqueue(stream, [=, &kernel]() mutable {
    ++counters.launches;
    counters.blocks = blocks;
    counters.blockThreads = threads;
    counters.sharedBytes = std::max<int64_t>(counters.sharedBytes, sharedBytes);
    std::vector<void *> own;
    own.reserve(values.size());
    for (std::vector<char> &value : values)
      own.push_back(value.data());
    std::string fault = simulator::run(
        {kernel, blocks, threads, sharedBytes, own.data(), setting("SLUICE_SIM_REVERSED", 0) != 0},
        memory, counters);
    return fault.empty() ? CUDA_SUCCESS : refuse(CUDA_ERROR_LAUNCH_FAILED, fault);
  });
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

/// It comes from a pool, and so does not count as an allocation.
CUresult cuMemAllocAsync(CUdeviceptr *address, size_t bytes, CUstream) {
  *address = memory.allocate(bytes);
  return *address ? requireContext() : refuse(CUDA_ERROR_OUT_OF_MEMORY, "out of memory");
}

/// A graph keeps its memory.
CUresult cuMemFreeAsync(CUdeviceptr address, CUstream stream) {
  return require(simulator::isCapturing(stream) || memory.release(address),
                 "this was not allocated");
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

CUresult cuMemcpy(CUdeviceptr target, CUdeviceptr source, size_t bytes) {
  auto find = [&](CUdeviceptr address) {
    return memory.find(address, 1) ? memory.find(address, bytes) : std::bit_cast<char *>(address);
  };
  return copy(find(target), find(source), bytes);
}

CUresult cuMemcpyAsync(CUdeviceptr target, CUdeviceptr source, size_t bytes, CUstream stream) {
  return enqueue(stream, [=] { return cuMemcpy(target, source, bytes); });
}

CUresult cuMemsetD8Async(CUdeviceptr target, unsigned char byte, size_t bytes, CUstream stream) {
  return enqueue(stream, [=] {
    return copy(memory.find(target, bytes), std::vector(bytes, byte).data(), bytes);
  });
}

CUresult cuPointerGetAttribute(void *value, CUpointer_attribute attribute, CUdeviceptr address) {
  *static_cast<CUdeviceptr *>(value) = address;
  return require(attribute == CU_POINTER_ATTRIBUTE_DEVICE_POINTER && memory.find(address, 1),
                 "this is no device memory");
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *mode) {
  static thread_local CUstreamCaptureMode current = CU_STREAM_CAPTURE_MODE_GLOBAL;
  std::swap(current, *mode);
  return CUDA_SUCCESS;
}
