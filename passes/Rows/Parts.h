// For ops with many similar operands (*parts*). The generated code picks one by number at run time,
// so its size does not depend on how many there are.
#pragma once

#include "Rows/RowBuilder.h"

namespace sluice {

/// Where each part starts if parts of these sizes are laid end to end.
Indices startsOf(llvm::ArrayRef<Index> sizes);
/// The same, from inside a kernel.
Indices startsAtLaunch(RowBuilder &rows, llvm::ArrayRef<Index> sizes);

/// One of `choices`, which are known at launch.
Index pick(Emitter &b, Index part, llvm::ArrayRef<Index> choices);
/// The last part that starts at or before `position`, or else the first.
Index findPart(Emitter &b, Index position, llvm::ArrayRef<Index> starts);

/// A row of one of `tensors`, which are in memory and may differ in rank.
Row pickRow(RowBuilder &rows, mlir::ValueRange tensors, Index part, llvm::ArrayRef<Index> position,
            Index width);

/// One of `buffers`, which have one rank and element type.
mlir::Value pickBuffer(Emitter &b, Index part, mlir::ValueRange buffers);

/// True if `pickTensor` can choose between these two. Either may be null.
bool canPickBetween(RowBuilder &rows, mlir::Value lhs, mlir::Value rhs);
/// A stand-in for `tensors[part]`, which `rows` accepts like any operand; see `StandIns`.
mlir::Value pickTensor(RowBuilder &rows, Index part, llvm::ArrayRef<mlir::Value> tensors);

/// The numbers of some parts that share their code.
struct PartClass {
  /// What `get` gives for each of them.
  template <typename Get>
  auto map(Get get) const {
    return llvm::map_to_vector(members, get);
  }

  llvm::SmallVector<int64_t> members;
};

/// Sorts `[0, count)` into classes, in the order of their first members.
llvm::SmallVector<PartClass> classify(size_t count,
                                      llvm::function_ref<bool(int64_t, int64_t)> areAlike);

} // namespace sluice
