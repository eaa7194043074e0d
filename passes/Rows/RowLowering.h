// The base of each op's row lowering, and the list of families.
#pragma once

#include "Rows/KernelBuilder.h"

namespace sluice {

/// `Self` defines `cost`, `access`, and one or both of `emitRows` and `emitSpans`, or if its cost
/// says so `emitKernels`. It is made anew for each call and holds no state, so a recipe may capture
/// it by value.
template <typename Self, typename OpType>
struct RowLowering {
  using Op = OpType;

  RowLowering(Op op, RowBuilder &rows) : op(op), rows(rows), b(rows.emitter()) {}

  // static RowCost cost(Op op);
  // static RowAccess access(Op op, mlir::OpOperand &operand);

  /// How much of a tensor operand is read at least once.
  Index bytesRead(mlir::OpOperand &operand) { return rows.bytesOf(operand.get()); }

  /// Runs before the rows, even if there are none.
  void emitPrologue() {}

  /// For an op whose rows are not independent: sums across them, sorts, or several passes.
  void emitKernels(KernelBuilder &) { llvm_unreachable("its cost does not call for this"); }

  /// For an op that has a faster order than row by row when no reader is fused with it. Returns
  /// true if it has emitted the kernels that write its result.
  bool emitKernelsAlone(KernelBuilder &) { return false; }

  /// The row at `position` of each result. A per-row result gives a splat.
  Rows emitRows(llvm::ArrayRef<Index> position) {
    return {rows.keepSpans(op->getResult(0), position)};
  }

  /// True if `emitSpans` is the better way to get the row.
  bool comesInSpans() { return false; }

  /// Hands `sink` every column of the row at `position` exactly once.
  void emitSpans(llvm::ArrayRef<Index> position, SpanSink sink) {
    Row row = static_cast<Self *>(this)->emitRows(position).front();
    sink(0, row.width(), row);
  }

  /// The width of the first result.
  Index width() const { return rows.widthOf(op->getResult(0)); }

  mutable Op op;
  RowBuilder &rows;
  Emitter &b;
};

template <typename Lowering, typename Op = typename Lowering::Op>
struct RowModel : RowOpInterface::ExternalModel<RowModel<Lowering, Op>, Op> {
  static Lowering on(mlir::Operation *op, RowBuilder &rows) { return {mlir::cast<Op>(op), rows}; }

  RowCost getRowCost(mlir::Operation *op) const { return Lowering::cost(mlir::cast<Op>(op)); }
  RowAccess getRowAccess(mlir::Operation *op, mlir::OpOperand &operand) const {
    return Lowering::access(mlir::cast<Op>(op), operand);
  }
  Index getBytesRead(mlir::Operation *op, RowBuilder &rows, mlir::OpOperand &operand) const {
    return on(op, rows).bytesRead(operand);
  }
  void emitPrologue(mlir::Operation *op, RowBuilder &rows) const { on(op, rows).emitPrologue(); }
  void emitKernels(mlir::Operation *op, KernelBuilder &kernels) const {
    on(op, kernels.rows).emitKernels(kernels);
  }
  bool emitKernelsAlone(mlir::Operation *op, KernelBuilder &kernels) const {
    return on(op, kernels.rows).emitKernelsAlone(kernels);
  }
  Rows emitRows(mlir::Operation *op, RowBuilder &rows, llvm::ArrayRef<Index> position) const {
    return on(op, rows).emitRows(position);
  }
  bool comesInSpans(mlir::Operation *op, RowBuilder &rows) const {
    return on(op, rows).comesInSpans();
  }
  void emitSpans(mlir::Operation *op, RowBuilder &rows, llvm::ArrayRef<Index> position,
                 SpanSink sink) const {
    on(op, rows).emitSpans(position, sink);
  }
};

template <typename Dialect, typename... Lowerings>
void attachRowLowerings(mlir::DialectRegistry &registry) {
  registry.addExtension(+[](mlir::MLIRContext *context, Dialect *) {
    (Lowerings::Op::template attachInterface<RowModel<Lowerings>>(*context), ...);
  });
}

/// The access of an op whose row is made from the same columns of the same row.
inline RowAccess sameRowAccess(mlir::Value operand) {
  return {Reach::Rows, rowRankOf(operand), true};
}

void registerAttentionRows(mlir::DialectRegistry &registry);
void registerBagRows(mlir::DialectRegistry &registry);
void registerBlockDiagRows(mlir::DialectRegistry &registry);
void registerCollectionRows(mlir::DialectRegistry &registry);
void registerEmbeddingRows(mlir::DialectRegistry &registry);
void registerGroupNormRows(mlir::DialectRegistry &registry);
void registerJaggedRows(mlir::DialectRegistry &registry);
void registerLinalgRows(mlir::DialectRegistry &registry);
void registerLookupListRows(mlir::DialectRegistry &registry);
void registerMaskRows(mlir::DialectRegistry &registry);
void registerMatrixRankRows(mlir::DialectRegistry &registry);
void registerNormRows(mlir::DialectRegistry &registry);
void registerPadRows(mlir::DialectRegistry &registry);
void registerPairRows(mlir::DialectRegistry &registry);
void registerProductRows(mlir::DialectRegistry &registry);
void registerQuantizedRows(mlir::DialectRegistry &registry);
void registerTableGradientRows(mlir::DialectRegistry &registry);
void registerTotalRows(mlir::DialectRegistry &registry);
void registerReshapeRows(mlir::DialectRegistry &registry);
void registerRunRows(mlir::DialectRegistry &registry);
void registerSliceRows(mlir::DialectRegistry &registry);
void registerSortRows(mlir::DialectRegistry &registry);
void registerSourceRows(mlir::DialectRegistry &registry);
void registerUpdateRows(mlir::DialectRegistry &registry);

} // namespace sluice
