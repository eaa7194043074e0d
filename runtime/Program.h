// The private contract between generated code and the runtime.
//
// Generated code never calls the runtime. The two share a frame: an array of 64-bit words. The
// runtime writes the inputs into it, the plan function adds every size that follows from them, and
// the kernels read it.
//
// A static library carries its own copy of the runtime, and a program may link libraries of several
// releases. A change to this file, or a description that an older runtime would misread, therefore
// needs a new number in the symbols at its end.
#pragma once

#include "sluice/model.h"

namespace sluice::runtime {

/// No extent or byte count reaches this, so sums of them cannot overflow.
constexpr int64_t sizeLimit = int64_t(1) << 56;
/// A failed check shows at most this many values.
constexpr int maxCheckValues = SLUICE_MAX_RANK + 4;

/// A buffer in the frame is its address, its strides, then its extents. A scalar is its bits.
constexpr int64_t stridesSlot(int64_t slot) { return slot + 1; }
constexpr int64_t extentsSlot(int64_t slot, int64_t rank) { return slot + 1 + rank; }
constexpr int64_t bufferWords(int64_t rank) { return 1 + 2 * rank; }

/// What the plan writes at a kernel's slot.
struct KernelSizes {
  int64_t rows;
  int64_t bytesMoved;
  int64_t scratchBytes;
};

/// Both return 0, or one plus the number of the check that failed, whose values they store.
using PlanFunction = int32_t (*)(int64_t *frame, int64_t *checkValues);
using KernelFunction = int32_t (*)(const int64_t *frame, int64_t *checkValues, int64_t firstRow,
                                   int64_t endRow, char *scratch);

struct Kernel {
  KernelFunction run;
  int64_t slot;
};

/// An entry's code for one instruction set.
struct Variant {
  int64_t cpuLevel;      ///< As `cpuLevel` counts.
  int64_t needsByteDots; ///< 1 if it uses the byte dot products of that level.
  int64_t frameWords;
  const int64_t *argumentSlots;
  int64_t temporaryBytesSlot;
  /// Where kernels on the CPU count the ids that they skip. -1 if the entry counts none.
  int64_t badIdsSlot;
  /// Where the plan reads how many threads the call may use. -1 if it does not ask.
  int64_t threadsSlot;
  /// Buffers for which the plan stores an offset into the workspace in place of an address.
  int64_t numTemporaries;
  const int64_t *temporarySlots;
  PlanFunction plan;
  int64_t numKernels;
  const Kernel *kernels;
  /// The text of each check. `{}` stands for its next value.
  const char *const *checkMessages;
};

/// A tensor of the model that a file of weights may hold, beside those under the weights' own
/// names.
struct StoredKey {
  const char *key;
  /// The weight that it is, or -1 if these bytes of it are compiled in.
  int64_t weight;
  const char *bytes;
  int64_t numBytes;
};

/// What opening a model takes. The slot of its first argument is where the frame has all its
/// weights, and then what is prepared from them.
struct Opening {
  /// Their descriptions follow those of the weights.
  int64_t numPrepared;
  /// From the weights to those. Null if there are none.
  const SluiceEntry *prepare;
  /// Of the weights, as in `Program`.
  const int64_t *packedBits;
  int64_t numKeys;
  const StoredKey *keys;
};

struct Program {
  int64_t defaultThreads;
  int64_t numVariants;
  const Variant *variants; ///< Best first.
  /// For each input that is read as a packed table 8 or 4, or 12 if it is read both ways, and
  /// otherwise 0. Null if all would be 0.
  const int64_t *packedBits;
  /// Null unless the entry is a model's.
  const Opening *opening;
};

} // namespace sluice::runtime

extern "C" {
SluiceStatus sluice_runtime4_call(const SluiceEntry *entry, SluiceContext *context,
                                  const DLTensor *const *arguments, int32_t count);
SluiceStatus sluice_runtime4_output_shapes(const SluiceEntry *entry, SluiceContext *context,
                                           const DLTensor *const *inputs, int32_t count,
                                           int64_t *const *shapes);
SluiceStatus sluice_runtime4_workspace_size(const SluiceEntry *entry, SluiceContext *context,
                                            const DLTensor *const *inputs, int32_t count,
                                            size_t *bytes);
SluiceStatus sluice_runtime4_bytes_moved(const SluiceEntry *entry, SluiceContext *context,
                                         const DLTensor *const *inputs, int32_t count,
                                         size_t *bytes);
SluiceStatus sluice_runtime4_open(const SluiceModelEntry *entry, SluiceContext *context,
                                  const char *path, SluiceModel **model);
SluiceStatus sluice_runtime4_open_tensors(const SluiceModelEntry *entry, SluiceContext *context,
                                          const DLTensor *const *weights, int32_t count,
                                          SluiceModel **model);
void sluice_runtime4_close(const SluiceModelEntry *entry, SluiceModel *model);
}
