#include "Cuda/Driver.h"

#include <cstdio>
#include <dlfcn.h>
#include <pthread.h>

namespace sluice::runtime::cuda {

static Driver opened;

static void openDriver() {
  auto &problem = opened.problem;
  void *library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
  if (!library) {
    snprintf(problem, sizeof problem, "there is no NVIDIA driver on this machine (%s)", dlerror());
    return;
  }
  const char *missing = nullptr;
  auto find = [&]<typename Pointer>(Pointer &function, const char *symbol) {
    function = reinterpret_cast<Pointer>(dlsym(library, symbol));
    missing = function ? missing : symbol;
  };
#define SLUICE_FIND(name, suffix, ...) find(opened.name, #name #suffix);
  SLUICE_CUDA_FUNCTIONS(SLUICE_FIND)
  SLUICE_FIRST_CUDA_FUNCTIONS(SLUICE_FIND)
  if (missing)
    snprintf(problem, sizeof problem, "the NVIDIA driver is older than CUDA 12.1: it lacks %s",
             missing);
  else if (Result result = opened.cuInit(0))
    snprintf(problem, sizeof problem, "the NVIDIA driver finds no GPU to use (%s)",
             opened.describe(result));
}

const char *Driver::describe(Result result) const {
  const char *text = nullptr;
  return cuGetErrorString(result, &text) == 0 && text ? text : "unknown error";
}

const Driver &driver() {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, openDriver);
  return opened;
}

Result PrimaryContext::open(int ordinal) {
  Result result = driver().cuDeviceGet(&device, ordinal);
  return result ? result : driver().cuDevicePrimaryCtxRetain(&context, device);
}

} // namespace sluice::runtime::cuda
