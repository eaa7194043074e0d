// What the outlined kernels have in common. `runtime/Cuda/Program.h` is the other side.
#pragma once

#include "Ops.h"

#include "llvm/ADT/StringRef.h"

#include <cstdint>

namespace sluice::gpu_kernel {

enum Argument : uint8_t { Frame, ErrorRecord, Scratch, LaunchNumber, Stop };

/// The words of an error record.
enum RecordSlot : uint8_t {
  Lock,
  Launch,
  RowRank,
  ColumnRank,
  Flag,
  BadIds,
  Values,
  Text = Values + 36
};
constexpr int64_t textWords = 64;
/// The LLVM synchronisation scope of atomic operations on the error record.
constexpr llvm::StringLiteral deviceScope = "device";

/// What a block can have on every GPU from sm_80 on.
constexpr int64_t maxSharedBytes = 96 << 10;

/// A larger frame does not fit among a kernel's parameters, and is stored in the workspace.
constexpr int64_t maxFrameWords = 4064;
/// The kernel that copies `maxFrameWords` words of such a frame into the workspace.
constexpr llvm::StringLiteral frameStorerName = "sluice_store_frame";

/// On a kernel: the name of its entry.
constexpr llvm::StringLiteral entryAttrName = SluiceDialect::EntryAttrHelper::getNameStr();

} // namespace sluice::gpu_kernel
