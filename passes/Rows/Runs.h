#pragma once

#include "Rows/KernelBuilder.h"

namespace sluice {

/// Sums one row for each id of a *run*: a stretch of equal ids in the order that `sluice.sort_ids`
/// gives.
class Runs {
public:
  /// Adds to `total` a column of the row that belongs to the sorted id at `slot`.
  using Adder = std::function<Real(Real total, Index slot, Index column)>;

  Runs(KernelBuilder &kernels, mlir::Value order, mlir::Value starts, Index width, mlir::Type type,
       Adder add);

  /// The kernel that must come before `sum`, for the runs that `isWanted`.
  void sumChunks(llvm::function_ref<Condition(Index run)> isWanted);

  /// Where a run begins and ends. Run -1 is empty.
  std::pair<Index, Index> find(Index run) const;
  Row sum(Index begin, Index end) const;

private:
  Index startOf(Index run) const;
  Real addAll(Real total, Index begin, Index end, Index column) const;

  KernelBuilder &kernels;
  Emitter &b;
  mlir::Value starts;
  Index width, numChunks;
  mlir::Type type;
  Adder add;
  Buffer partials;
};

} // namespace sluice
