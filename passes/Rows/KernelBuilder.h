#pragma once

#include "Rows/RowBuilder.h"

namespace sluice {

/// Emits the kernels of one group: one loop over its rows, or whatever its *leader* asks for. A
/// leader is an op whose rows are not independent, such as a sort, and that emits its own kernels.
class KernelBuilder {
public:
  using Step = llvm::function_ref<void(llvm::ArrayRef<Index> position)>;

  KernelBuilder(Emitter &b, GraphShapes &shapes, RowBuilder::Buffers &buffers, GroupOp group)
      : rows(b, shapes, buffers), b(b), buffers(buffers), group(group) {}

  void emitGroup();

  /// A kernel that runs `step` at each position, in any order. It is skipped if `bytes` is 0.
  void launch(llvm::ArrayRef<Index> extents, Index bytes, Step step);
  /// The same, for steps that are jobs for one thread each.
  void launchSerial(llvm::ArrayRef<Index> extents, Index bytes, Step step);
  /// The same, for steps that are tiles for a whole block of a GPU's threads.
  void launchInBlocks(llvm::ArrayRef<Index> extents, Index bytes, Step step);
  /// What the group reads and writes, each byte once.
  Index groupBytes();

  /// Lives until its last kernel ends. On a GPU, later kernels still run after a check has failed,
  /// so an address must not depend on what a kernel with checks has written.
  Buffer temporary(llvm::ArrayRef<Index> extents, mlir::Type elementType);
  /// Where the leader must put a result that it writes itself.
  Buffer bufferFor(mlir::Value result) { return {b, memoryOf(result)}; }
  /// `bufferFor(results[part])`, inside a kernel. They have one rank and element type.
  Buffer pickResult(Index part, llvm::ArrayRef<mlir::Value> results);
  /// Gives the rest of the group a row of the leader's first result, and emits their code here. A
  /// leader must call this in exactly one place, and the generated code must get there once for
  /// each row.
  void handOver(llvm::ArrayRef<Index> position, const Row &row);

  RowBuilder rows;

private:
  bool emitAlone();
  mlir::Value allocate(llvm::ArrayRef<Index> extents, mlir::Type elementType);
  mlir::Value memoryOf(mlir::Value result);
  KernelOp emitKernel(llvm::ArrayRef<Index> extents, Index bytes, Step step);
  void emitMembers(llvm::ArrayRef<Index> position);
  void write(mlir::Value tensor, mlir::Value buffer, const Indices &position);

  Emitter &b;
  RowBuilder::Buffers &buffers;
  GroupOp group;
  RowOpInterface leader;
  /// The memory of the results that the leader writes itself.
  RowBuilder::Buffers homes;
  bool hasKernel = false;
};

} // namespace sluice
