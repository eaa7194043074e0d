#pragma once

#include "Rows/Table.h"

namespace sluice {

/// Reads ids, and the table rows that they name.
class Lookup {
public:
  Lookup(RowBuilder &rows, const Table &table, mlir::Value ids);

  /// The lookup of an embedding or a bag, with its `padding_idx` and `max_norm`.
  template <typename Op>
  static Lookup of(RowBuilder &rows, Op op) {
    Lookup lookup(rows, Table(rows, op.getTable()), op.getIds());
    if (std::optional<int64_t> padding = op.getPaddingIdx())
      lookup.padding = fromEndIfNegative(*padding, lookup.table.height());
    lookup.maxNorm = op.getMaxNorm();
    lookup.normType = op.getNormType();
    return lookup;
  }

  Index readId(llvm::ArrayRef<Index> index) const;
  /// Afterwards the id is in the table, or `isSkipped`.
  Index readCheckedId(llvm::ArrayRef<Index> index) const;
  Condition isPadding(Index id) const { return padding ? equal(id, *padding) : false; }
  bool skipsBadIds() const { return badIds != BadIds::Error; }
  Condition isSkipped(Index id) const;
  /// Adds to the caller's count, if it wants one. `count` runs only then.
  void countSkipped(llvm::function_ref<Index()> count) const;

  bool isWorthPrefetching() const;
  /// The id that is read a little after the one at `index`, across the ends of rows and bags. It is
  /// not checked, since a prefetch cannot fault.
  std::optional<Index> readUpcomingId(llvm::ArrayRef<Index> index) const;
  void prefetch(std::optional<Index> id, Index column) const;

  mlir::Type wideType() const { return accumulationType(table.elementType()); }
  /// A table row in that type, scaled down to `maxNorm` if there is one.
  Row readWideRow(Index id) const;

  RowBuilder &rows;
  Emitter &b;
  Table table;
  mlir::Value ids;
  std::optional<Index> padding;
  std::optional<double> maxNorm;
  double normType = 2;
  std::optional<Index> maxLookahead;

private:
  /// The norm of the row times a scale, and that scale; see `Rescaling`.
  std::pair<Real, Real> scaledNorm(const Row &row) const;

  BadIds badIds;
};

} // namespace sluice
