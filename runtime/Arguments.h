// Checks the caller's tensors and writes them into the frame.
#pragma once

#include "Errors.h"
#include "Program.h"

namespace sluice::runtime {

/// Checks all of an input but its memory, and stores its extents or, for a scalar, its value.
SluiceStatus bindInputShape(const Errors &errors, const SluiceArgument &argument,
                            const DLTensor *tensor, int64_t *words);

/// Refuses a table whose `SLUICE_PACKED_TAG` is not of these bits; see `Program::packedBits`.
SluiceStatus checkPacking(const Errors &errors, const SluiceArgument &argument,
                          const DLTensor *tensor, int64_t readBits);

/// Checks an output against the extents that the plan stored.
SluiceStatus checkOutputShape(const Errors &errors, const SluiceArgument &argument,
                              const DLTensor *tensor, const int64_t *words);

/// The addresses from a tensor's first byte to past its last. Empty for an empty tensor.
struct ByteRange {
  uintptr_t begin = 0;
  uintptr_t end = 0;

  bool meets(ByteRange other) const { return begin < other.end && other.begin < end; }
};

inline bool isWritten(const SluiceEntry &entry, int32_t argument) {
  return argument >= entry.num_inputs || entry.arguments[argument].is_inout;
}

/// Checks device, strides and alignment of a tensor whose shape has passed, and stores its address
/// and strides. `target` is the entry's device type.
SluiceStatus bindMemory(const Errors &errors, int32_t target, const SluiceArgument &argument,
                        bool isWritten, const DLTensor &tensor, int64_t *words, ByteRange &range);

/// Checks that nothing written shares memory with itself or with another argument.
SluiceStatus checkOverlap(const Errors &errors, const SluiceEntry &entry, const Variant &variant,
                          const int64_t *frame, const ByteRange *ranges);

} // namespace sluice::runtime
