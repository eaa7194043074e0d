// The private contract between generated GPU code and the runtime, beyond that of `Program.h`.
//
// The plan runs on the host. A kernel's parameters are the frame, the error record, its scratch,
// the number of the launch, and the word that stops updates (`State::findStop`). A change to this
// file needs a new number in the symbols at its end, and one to the error record or the state also
// in `runtimeVersion`.
#pragma once

#include "../Program.h"

namespace sluice::runtime::cuda {

constexpr int64_t runtimeVersion = 2;

/// A larger frame is first stored in the workspace, by launches that each take this many words.
constexpr int64_t maxFrameWords = 4064;

/// A kernel has to ask before it is launched with more than the usual shared memory.
constexpr int64_t usualSharedBytes = 48 << 10, maxSharedBytes = 96 << 10;

/// What the plan writes at a kernel's slot.
struct KernelSizes {
  int64_t blocks;
  int64_t bytesMoved;
  int64_t scratchBytes;
  int64_t blockThreads;
  int64_t sharedBytes;
};

/// In device memory. All zero but for `flag` until a check fails or an id is skipped.
struct ErrorRecord {
  int64_t lock;
  int64_t launch;
  int64_t rowRank;
  int64_t columnRank;
  /// Host memory that the failing thread sets, so that a later call sees it without waiting.
  int64_t *flag;
  int64_t badIds;
  int64_t values[maxCheckValues];
  char text[SLUICE_MESSAGE_SIZE];
};

/// The kernels of a library in one form.
struct Image {
  int64_t capability; ///< 90 for sm_90.
  /// PTX runs on any later card too, and machine code only within its major version.
  int64_t isPtx;
  const char *bytes;
  /// Writable. The runtime keeps here what the driver made of the image.
  void **loaded;
};

struct Module {
  int64_t numImages;
  const Image *images; ///< Best first.
  int64_t numKernels;
  const char *const *kernelNames;
};

struct Program {
  /// One variant, whose kernels have no host function.
  runtime::Program host;
  const Module *module;
  /// Indices into the module's kernels: one for each kernel of the entry, then that of the kernel
  /// that stores large frames.
  const int64_t *kernels;
};

} // namespace sluice::runtime::cuda

extern "C" {
SluiceStatus sluice_runtime4_cuda_call(const SluiceEntry *entry, SluiceContext *context,
                                       const DLTensor *const *arguments, int32_t count);
SluiceStatus sluice_runtime4_cuda_output_shapes(const SluiceEntry *entry, SluiceContext *context,
                                                const DLTensor *const *inputs, int32_t count,
                                                int64_t *const *shapes);
SluiceStatus sluice_runtime4_cuda_workspace_size(const SluiceEntry *entry, SluiceContext *context,
                                                 const DLTensor *const *inputs, int32_t count,
                                                 size_t *bytes);
SluiceStatus sluice_runtime4_cuda_bytes_moved(const SluiceEntry *entry, SluiceContext *context,
                                              const DLTensor *const *inputs, int32_t count,
                                              size_t *bytes);
}
