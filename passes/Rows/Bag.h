#pragma once

#include "Rows/Lookup.h"
#include "Rows/Offsets.h"

namespace sluice {

/// The ids that are pooled into one row.
class Bag {
public:
  /// The bag with this `number`. Without `offsets`, that is one row of the 2-D ids. `weights` may
  /// be null.
  Bag(const Lookup &lookup, const std::optional<Offsets> &offsets, Index number, BagMode mode,
      mlir::Value weights);

  /// Prefetches no further than into the next bag. That is far enough if other work comes first.
  void limitLookahead() { lookup.maxLookahead = end - begin; }

  /// The sum, mean or maximum of the bag's table rows, in the accumulation type.
  Row pool();

private:
  Index countMembers() const;
  Indices indexOf(Index slot) const;
  Condition isLeftOut(Index id) const { return lookup.isPadding(id) | lookup.isSkipped(id); }
  bool mayLeaveOut() const { return lookup.padding || lookup.skipsBadIds(); }
  Index countWhere(llvm::function_ref<Condition(Index id)> holds) const;
  Index findFirstMember() const;
  mlir::Value readWeight(Index slot) const;
  mlir::Value accumulate(mlir::Value total, mlir::Value value, mlir::Value weight) const;
  Condition startsFromFirstRow() const;
  Row readFirstRow() const;
  Row poolByColumns() const;
  Row poolByRows() const;

  Index begin, end;
  Lookup lookup;
  Emitter &b;
  BagMode mode;
  mlir::Value weights;
  Indices position;
};

} // namespace sluice
