#include "Rows/Lookup.h"

using namespace mlir;

namespace sluice {

Lookup::Lookup(RowBuilder &rows, const Table &table, Value ids)
    : rows(rows), b(rows.emitter()), table(table), ids(ids),
      badIds(badIdsIn(b.getInsertionBlock()->getParentOp())) {}

Index Lookup::readId(ArrayRef<Index> index) const { return rows.integer(ids, index); }

Index Lookup::readCheckedId(ArrayRef<Index> index) const {
  Index id = readId(index);
  if (!skipsBadIds())
    requireIdInTable(b, id, index, rows.nameOf({ids, "ids"}), table.height(), table.name());
  return id;
}

Condition Lookup::isSkipped(Index id) const {
  return skipsBadIds() ? !inRange(id, table.height()) : false;
}

void Lookup::countSkipped(function_ref<Index()> count) const {
  if (badIds != BadIds::SkipAndCount)
    return;
  Index skipped = count();
  emitWhen(b, skipped > 0, [&] { CountBadIdsOp::create(b, skipped.toValue(b)); });
}

bool Lookup::isWorthPrefetching() const { return table.isWorthPrefetching() && rows.bufferOf(ids); }

std::optional<Index> Lookup::readUpcomingId(ArrayRef<Index> index) const {
  if (index.empty() || !isWorthPrefetching())
    return std::nullopt;
  Indices shape = rows.shapeOf(ids);
  Index ahead = maxLookahead ? min(table.lookahead(), *maxLookahead) : table.lookahead();
  // Adds with carries, so that the divisions are the same for every id and leave the loops.
  Indices upcoming = delinearize(ahead, shape);
  Index carry = 0;
  for (size_t axis = shape.size(); axis-- > 1;) {
    Index sum = index[axis] + upcoming[axis] + carry;
    carry = select(sum < shape[axis], 0, 1);
    upcoming[axis] = select(sum < shape[axis], sum, sum - shape[axis]);
  }
  upcoming[0] = min(index[0] + upcoming[0] + carry, shape[0] - 1);
  return readId(upcoming);
}

void Lookup::prefetch(std::optional<Index> id, Index column) const {
  if (id)
    table.prefetch(*id, column);
}

Real Lookup::lpNorm(const Row &row) const {
  double p = normType;
  Real total = sumColumns(b, row.width(), wideType(), [&](Index column, Real partial) {
    Real x = row.realAt(column);
    if (p == 2)
      return fma(x, x, partial);
    if (std::isinf(p))
      return maximum(partial, abs(x));
    return partial + (p == 1 ? abs(x) : pow(abs(x), p));
  });
  if (p == 2)
    return sqrt(total);
  return p == 1 || std::isinf(p) ? total : pow(total, 1 / p);
}

Row Lookup::readWideRow(Index id) const {
  Row stored = maxNorm ? table.keptRow(id) : table.row(id);
  Value factor;
  if (maxNorm) {
    Real norm = lpNorm(stored);
    factor = select(norm > *maxNorm, *maxNorm / (norm + 1e-7), 1);
  }
  return {b, table.width(), [&b = b, stored, factor, type = wideType()](Index column) -> Value {
            Value value = convertFloat(b, stored.at(column), type);
            return factor ? arith::MulFOp::create(b, value, factor) : value;
          }};
}

} // namespace sluice
