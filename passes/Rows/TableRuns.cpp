#include "Rows/TableRuns.h"
#include "Rows/Runs.h"
#include "Rows/Table.h"

using namespace mlir;

namespace sluice {

/// Read through the sort's permutation instead, each entry would be a cache miss that delays the
/// fetching of rows.
Buffer TableRuns::inSortedOrder(Value ofEachId) const {
  Buffer sorted = kernels.temporary(count, elementTypeOf(ofEachId));
  kernels.launchSerial(count, saturatingProduct({count, 24}), [&](ArrayRef<Index> slot) {
    Index position = rows.integer(order, slot);
    sorted.store(slot, rows.element(ofEachId, position));
  });
  return sorted;
}

Indices TableRuns::findInGrad(Index slot, Index column) const {
  auto [sample, start] = list.findBag(places.loadIndex(slot));
  return {sample, start + column};
}

void TableRuns::forEach(const PartClass &among, function_ref<void(const Run &)> visit) const {
  Table first(rows, tables[among.members.front()]);
  Type type = accumulationType(first.elementType());
  Runs runs(kernels, order, starts, first.width(), type, [&](Real total, Index slot, Index column) {
    Buffer all(b, rows.bufferOf(grad));
    all.prefetch(findInGrad(min(slot + first.lookahead(), count - 1), column));
    Real own = all.loadReal(findInGrad(slot, column)).to(type);
    return factors ? fma(factors->loadReal(slot).to(type), own, total) : total + own;
  });
  runs.sumChunks([&](Index run) {
    rows.markGuarded();
    return list.findTable(among, rows.integer(keys, run)).isInClass;
  });
  Index room = rows.widthOf(keys);
  // A row is read and written, and each id reads a row of the gradient.
  Index rowsMoved = saturatingSum({room, room, count});
  Index share = divideCeil(rowsMoved, std::ssize(tables)) * std::ssize(among.members);
  kernels.launch(room, saturatingProduct({share, first.rowBytes()}), [&](ArrayRef<Index> run) {
    rows.markGuarded();
    rows.markPooling();
    Index key = rows.integer(keys, run[0]);
    emitWhen(b, key >= 0, [&] {
      LookupList::Found found = list.findTable(among, key);
      emitWhen(b, found.isInClass, [&] {
        auto [begin, end] = runs.find(run[0]);
        // The keys rise, so the upcoming one is nearly always of the same table.
        Index upcoming = rows.integer(keys, min(run[0] + first.lookahead(), room - 1));
        visit({run[0], found.member, key - found.firstKey, upcoming - found.firstKey,
               runs.sum(begin, end)});
      });
    });
  });
}

} // namespace sluice
