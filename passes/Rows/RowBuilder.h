#pragma once

#include "Rows/RowOpInterface.h"
#include "Rows/StandIns.h"
#include "Rows/Sweep.h"
#include "Support/GraphShapes.h"
#include "Support/IdChecks.h"

namespace sluice {

/// Gives an op's lowering the rows of its operands, without telling it whether they are loaded from
/// memory or computed by a fused producer.
class RowBuilder {
public:
  /// The buffers of the tensors that exist in memory.
  using Buffers = llvm::DenseMap<mlir::Value, mlir::Value>;

  RowBuilder(Emitter &b, GraphShapes &shapes, const Buffers &buffers)
      : b(b), shapes(shapes), buffers(buffers) {}

  /// Names the kernel that is being emitted. Values that must be known at launch go before it.
  void enter(KernelOp kernel) { launch = kernel; }

  Emitter &emitter() { return b; }

  Indices shapeOf(mlir::Value tensor);
  Index widthOf(mlir::Value tensor);
  Index countOf(mlir::Value tensor) { return saturatingProduct(shapeOf(tensor)); }
  Index bytesOf(mlir::Value tensor);
  /// How much of an axis of this extent is in use; see `sluice.token_room`. Only inside a kernel.
  Index usedPartOf(Index extent);
  Index indexOf(mlir::OpFoldResult operand) { return {b, operand}; }
  /// Such as `ids[{}, {}]`.
  std::string elementNameOf(Operand operand) {
    return elementName(nameOf(operand), rankOf(operand.value));
  }
  /// The operand's name for an error message, in quotes.
  std::string nameOf(Operand operand);

  /// The row at `position`, to be read in any order. Asking twice computes it once.
  Row row(mlir::Value tensor, llvm::ArrayRef<Index> position);
  /// The same row, in memory, for an op that reads it several times.
  Row keptRow(mlir::Value tensor, llvm::ArrayRef<Index> position);
  /// Makes `row` the answer for this position of an op's first result.
  void provide(mlir::Operation *op, llvm::ArrayRef<Index> position, const Row &row);
  /// Columns `[0, length)` of a row, in memory.
  Row keep(const Row &row, mlir::Type elementType, std::optional<Index> length = std::nullopt);
  /// Rows from `start` on, laid end to end in memory. `extents` are those of the last axes of the
  /// position, all but the first of them whole.
  Row joinRows(mlir::Value tensor, llvm::ArrayRef<Index> start, llvm::ArrayRef<Index> extents);
  /// One element. `index` has an entry for every axis.
  mlir::Value element(mlir::Value tensor, llvm::ArrayRef<Index> index);
  Index integer(mlir::Value tensor, llvm::ArrayRef<Index> index) {
    return integerToIndex(b, element(tensor, index));
  }
  /// One element, at an index that may be out of range.
  mlir::Value checkedElement(mlir::Value tensor, llvm::ArrayRef<Index> index);
  void requireInRange(mlir::Value tensor, size_t axis, Index position);

  /// Hands `sink` the row at `position`, span by span if it comes that way.
  void spans(mlir::Value tensor, llvm::ArrayRef<Index> position, SpanSink sink);
  bool comesInSpans(mlir::Value tensor);
  /// Gathers the spans of an op's own result in scratch.
  Row keepSpans(mlir::Value result, llvm::ArrayRef<Index> position);

  /// Null if a fused producer computes the tensor.
  mlir::Value bufferOf(mlir::Value tensor) const;
  /// Runs `emit` outside the kernel, where it may use only extents and scalar operands.
  void atLaunch(llvm::function_ref<void()> emit);

  /// Tells the targets that a row of this kernel is pooled from many.
  void markPooling() { launch.setPools(true); }
  /// Keeps this kernel from running once any check has failed.
  void markGuarded() { launch.setGuarded(true); }

  StandIns standIns;

private:
  struct EmittedRows {
    Indices position;
    Rows rows;
    mlir::Block *block;
  };

  const Rows *findEmitted(mlir::Operation *op, llvm::ArrayRef<Index> position);
  const Rows &remember(mlir::Operation *op, llvm::ArrayRef<Index> position, Rows rows);

  Emitter &b;
  GraphShapes &shapes;
  const Buffers &buffers;
  KernelOp launch;
  llvm::DenseMap<mlir::Operation *, llvm::SmallVector<EmittedRows, 1>> emitted;
};

} // namespace sluice
