#pragma once

#include "Rows/RowBuilder.h"

namespace sluice {

/// Reads and checks the offsets that cut 1-D ids into bags, or rows into sequences.
class Offsets {
public:
  Offsets(RowBuilder &rows, mlir::Value offsets, mlir::Value ids, bool includesLast)
      : rows(rows), b(rows.emitter()), offsets{offsets, "offsets"}, count(rows.widthOf(ids)),
        subject(rows.nameOf({ids, "ids"})), includesLast(includesLast) {}
  template <typename Op>
  Offsets(RowBuilder &rows, Op op)
      : Offsets(rows, op.getOffsets(), op.getIds(), op.getIncludeLastOffset()) {}
  /// For `count` rows, which a message calls `subject`. The last offset is their end.
  Offsets(RowBuilder &rows, mlir::Value offsets, Index count, std::string subject)
      : rows(rows), b(rows.emitter()), offsets{offsets, "offsets"}, count(count),
        subject(std::move(subject)), cutsRows(true), includesLast(true) {}

  Index numBags() const { return rows.widthOf(offsets.value) - (includesLast ? 1 : 0); }
  /// The checks that belong to no bag.
  void checkEnds() const;
  /// Where a bag begins and ends.
  std::pair<Index, Index> find(Index bag) const;
  /// Unchecked.
  Index read(Index position) const;

private:
  RowBuilder &rows;
  Emitter &b;
  Operand offsets;
  Index count;
  std::string subject;
  bool cutsRows = false, includesLast;
};

} // namespace sluice
