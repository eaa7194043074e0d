#pragma once

#include "Rows/RowBuilder.h"

namespace sluice {

/// A matrix whose rows are read by id. If it is the result of a `sluice.dequantize`, it is read
/// from that op's bytes.
class Table {
public:
  Table(RowBuilder &rows, mlir::Value tensor);
  /// The one with this number among `tensors`, which are alike.
  static Table pick(RowBuilder &rows, Index part, llvm::ArrayRef<mlir::Value> tensors);
  /// True if one piece of code can read both, though their widths may differ.
  bool isLike(const Table &other) const;

  Index height() const { return rows->shapeOf(stored).front(); }
  Index width() const { return columns; }
  mlir::Type elementType() const;
  /// The size of a row as it is stored, which may be packed.
  Index rowBytes() const;
  /// How much of it that many lookups read.
  Index bytesRead(Index lookups) const;
  /// The table's name for an error message, in quotes.
  std::string name() const { return rows->nameOf({stored, "table"}); }

  Row row(Index id) const;
  /// The same row, in memory.
  Row keptRow(Index id) const;

  bool isWorthPrefetching() const;
  /// How many rows ahead to prefetch.
  Index lookahead() const;
  /// Prefetches `column` of row `id`, from inside that column's recipe. The id may be out of range.
  void prefetch(Index id, Index column) const;

private:
  Packing packing() const { return {bits}; }
  std::pair<Real, Real> loadScaleAndBias(Index id) const;

  RowBuilder *rows;
  mlir::Value stored;
  Index columns;
  /// 0 for a table that is not packed.
  int64_t bits = 0;
};

} // namespace sluice
