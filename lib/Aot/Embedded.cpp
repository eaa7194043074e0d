#include "Aot/Embedded.h"

// The paths come from the build system.
#define SLUICE_EMBED(name, path)                                                                   \
  asm(".pushsection .rodata\n.balign 16\n" #name "Begin:\n.incbin \"" path "\"\n" #name            \
      "End:\n.popsection");                                                                        \
  extern "C" [[gnu::visibility("hidden")]] const char name##Begin[], name##End[];                  \
  llvm::StringRef sluice::name() {                                                                 \
    return {name##Begin, static_cast<size_t>(name##End - name##Begin)};                            \
  }

SLUICE_EMBED(cpuRuntimeObject, SLUICE_CPU_RUNTIME)
SLUICE_EMBED(cudaRuntimeObject, SLUICE_CUDA_RUNTIME)
SLUICE_EMBED(modelRuntimeObject, SLUICE_MODEL_RUNTIME)
SLUICE_EMBED(foreignCpuRuntimeObject, SLUICE_FOREIGN_CPU_RUNTIME)
SLUICE_EMBED(foreignModelRuntimeObject, SLUICE_FOREIGN_MODEL_RUNTIME)
SLUICE_EMBED(modelHeader, SLUICE_MODEL_HEADER)
SLUICE_EMBED(deviceHeader, SLUICE_DEVICE_HEADER)
SLUICE_EMBED(sparseHeader, SLUICE_SPARSE_HEADER)
SLUICE_EMBED(abiHeader, SLUICE_ABI_HEADER)
SLUICE_EMBED(dlpackHeader, SLUICE_DLPACK_HEADER)
