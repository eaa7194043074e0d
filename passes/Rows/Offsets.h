#pragma once

#include "Rows/RowBuilder.h"

namespace sluice {

/// Reads and checks the offsets that cut 1-D ids into bags.
class Offsets {
public:
  Offsets(RowBuilder &rows, mlir::Value offsets, mlir::Value ids, bool includesLast)
      : rows(rows), b(rows.emitter()), offsets{offsets, "offsets"}, ids{ids, "ids"},
        includesLast(includesLast) {}
  template <typename Op>
  Offsets(RowBuilder &rows, Op op)
      : Offsets(rows, op.getOffsets(), op.getIds(), op.getIncludeLastOffset()) {}

  Index numBags() const { return rows.widthOf(offsets.value) - (includesLast ? 1 : 0); }
  /// The checks that belong to no bag.
  void checkEnds() const;
  /// Where a bag begins and ends.
  std::pair<Index, Index> find(Index bag) const;

private:
  Index read(Index position) const;

  RowBuilder &rows;
  Emitter &b;
  Operand offsets, ids;
  bool includesLast;
};

} // namespace sluice
