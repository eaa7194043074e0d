#include "Cuda/Images.h"
#include "Cuda/Scopes.h"

#include <atomic>
#include <cstdlib>

namespace sluice::runtime::cuda {
namespace {

/// The kernels follow it in memory.
struct Loaded {
  Kernel *kernels() { return reinterpret_cast<Kernel *>(this + 1); }

  /// Null for machine code that the driver refused.
  Library library;
};

void discard(Loaded *loaded) {
  if (loaded && loaded->library)
    driver().cuLibraryUnload(loaded->library);
  free(loaded);
}

bool runsOn(const Image &image, int capability) {
  return image.capability <= capability &&
         (image.isPtx || image.capability / 10 == capability / 10);
}

Result loadKernels(const Module &module, const Image &image, Loaded &loaded) {
  SetUpScope scope;
  Result result = driver().cuLibraryLoadData(&loaded.library, image.bytes, nullptr, nullptr, 0,
                                             nullptr, nullptr, 0);
  if (result != 0)
    loaded.library = nullptr;
  for (int64_t index = 0; result == 0 && index < module.numKernels; ++index) {
    Kernel &kernel = loaded.kernels()[index];
    result = driver().cuLibraryGetKernel(&kernel, loaded.library, module.kernelNames[index]);
    // The driver is lazy, and would otherwise refuse the code only at a launch.
    Function function = nullptr;
    result = result ? result : driver().cuKernelGetFunction(&function, kernel);
  }
  if (result != 0 && loaded.library) {
    driver().cuLibraryUnload(loaded.library);
    loaded.library = nullptr;
  }
  return result;
}

SluiceStatus load(const Errors &errors, const Module &module, const Image &image, Loaded *&loaded) {
  loaded = static_cast<Loaded *>(calloc(1, sizeof(Loaded) + module.numKernels * sizeof(void *)));
  Result result = loaded ? loadKernels(module, image, *loaded) : outOfMemory;
  // If the driver refuses machine code, as it does from a newer toolkit, that is no error: the PTX
  // is used instead.
  if (result == outOfMemory || (result != 0 && image.isPtx)) {
    discard(loaded);
    loaded = nullptr;
    return check(errors, result, "load the kernels");
  }
  void *rival = nullptr;
  if (!std::atomic_ref(*image.loaded).compare_exchange_strong(rival, loaded)) {
    discard(loaded);
    loaded = static_cast<Loaded *>(rival);
  }
  return SLUICE_OK;
}

} // namespace

SluiceStatus findKernels(const Errors &errors, const Module &module, int capability,
                         const Kernel *&kernels) {
  for (int64_t index = 0; index < module.numImages; ++index) {
    const Image &image = module.images[index];
    if (!runsOn(image, capability))
      continue;
    auto *loaded = static_cast<Loaded *>(std::atomic_ref(*image.loaded).load());
    if (!loaded)
      if (SluiceStatus status = load(errors, module, image, loaded))
        return status;
    if (loaded && loaded->library) {
      kernels = loaded->kernels();
      return SLUICE_OK;
    }
  }
  return errors.fail(SLUICE_UNSUPPORTED, "was compiled for sm_%d and later, but this GPU is sm_%d",
                     static_cast<int>(module.images[module.numImages - 1].capability), capability);
}

void unload(const Module &module) {
  for (int64_t index = 0; index < module.numImages; ++index)
    discard(static_cast<Loaded *>(std::atomic_ref(*module.images[index].loaded).exchange(nullptr)));
}

} // namespace sluice::runtime::cuda
