// The right side of a product is read in *panels*: 16 columns, with their rows one after the other.
#pragma once

#include "Rows/RowBuilder.h"

namespace sluice {

/// The panels that are packed and multiplied together. The widest tile takes them all.
constexpr int64_t groupPanels = 4, groupColumns = groupPanels * panelColumns;

/// Where a block starts in a buffer, how far apart its rows or its panels are, and how far a chain
/// moves with each link. All are in elements.
struct Corner {
  /// The block's rows follow the buffer's last axis but one.
  static Corner ofRows(Emitter &b, mlir::Value buffer, llvm::ArrayRef<Index> index);
  static Corner ofPanels(Emitter &b, mlir::Value buffer, Index panel, Index row);

  Corner operator+(Index elements) const { return {buffer, offset + elements, stride, step}; }
  /// Of a block of rows: the same memory, read down its columns.
  Corner transposed() const { return {buffer, offset, step, stride}; }
  /// Of a block of rows: the same memory, as the right side of a product.
  Corner asPanels() const { return {buffer, offset, panelColumns, stride}; }

  mlir::Value buffer;
  Index offset, stride, step = 1;
};

/// See `sluice.multiply_block`.
void multiplyBlock(Emitter &b, const Corner &lhs, const Corner &rhs, const Corner &sums, Index rows,
                   Index depth, Index panels, Condition adds, const Corner &ahead);
/// See `sluice.transpose_block`.
void transposeBlock(Emitter &b, const Corner &source, const Corner &panels, Index rows,
                    Index depth);

/// Writes the row of `tensor` at `position` to `target`, in the type of that.
void copyRow(RowBuilder &rows, mlir::Value tensor, llvm::ArrayRef<Index> position,
             const StoredRow &target);

/// The matrices on the right of a product, in any layout, and how they are cut into blocks:
/// *groups* of columns, and *chunks* of rows. The sum over a chunk is one chain.
class RightSide {
public:
  /// Emits its sizes, so it must be made outside the kernels.
  RightSide(RowBuilder &rows, mlir::Value tensor, bool isTransposed,
            std::optional<int64_t> packedColumns);

  Index columnsIn(Index group) const { return min(width - group * groupColumns, groupColumns); }
  Index depthOf(Index chunk) const { return min(depth - chunk * chunkDepth, chunkDepth); }

  /// Writes a block into `target`, from this panel and row on.
  void pack(llvm::ArrayRef<Index> batch, Index group, Index chunk, const Buffer &target,
            Index firstPanel, Index firstRow) const;
  /// The panels of a block, which it packs into scratch unless they exist, and the memory that the
  /// next block's come from.
  std::pair<Corner, Corner> fetch(llvm::ArrayRef<Index> batch, Index group, Index chunk) const;
  /// For a matrix of one column.
  Row keepColumn(llvm::ArrayRef<Index> batch) const;

  Index depth, width, groups, chunks, chunkDepth;

private:
  void packColumns(llvm::ArrayRef<Index> batch, Index group, Index chunk,
                   const Corner &target) const;

  RowBuilder &rows;
  Emitter &b;
  mlir::Value tensor;
  bool isTransposed, isPacked;
};

} // namespace sluice
