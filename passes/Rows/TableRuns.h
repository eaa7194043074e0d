#pragma once

#include "Rows/KernelBuilder.h"
#include "Rows/LookupList.h"

namespace sluice {

/// The gradient of each distinct row that a collection has read. Each run of equal keys is one row
/// of one table, and one step of a kernel.
class TableRuns {
public:
  struct Run {
    /// Its place among the runs, and that of its table in the class.
    Index number, member;
    /// Its row of that table, and a row that is worth prefetching.
    Index id, upcomingId;
    /// In the accumulation type of the table.
    Row gradient;
  };

  /// `op` has the operands `sortedLookups`.
  template <typename Op>
  TableRuns(KernelBuilder &kernels, Op op)
      : list(kernels.rows, op), kernels(kernels), rows(kernels.rows), b(rows.emitter()),
        tables(op.getTables()), keys(op.getKeys()), order(op.getOrder()), starts(op.getStarts()),
        grad(op.getGrad()), count(rows.widthOf(order)), places(inSortedOrder(op.getPlaces())) {
    if (op.getFactors())
      factors = inSortedOrder(op.getFactors());
  }

  /// Emits the kernels that `visit` each run of these tables.
  void forEach(const PartClass &among, llvm::function_ref<void(const Run &)> visit) const;

  const LookupList list;

private:
  Buffer inSortedOrder(mlir::Value ofEachId) const;
  Indices findInGrad(Index slot, Index column) const;

  KernelBuilder &kernels;
  RowBuilder &rows;
  Emitter &b;
  mlir::ValueRange tables;
  mlir::Value keys, order, starts, grad;
  Index count;
  Buffer places;
  std::optional<Buffer> factors;
};

} // namespace sluice
