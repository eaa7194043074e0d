#include "Rows/Lookup.h"
#include "Rows/Moments.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"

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

/// An id that is read ahead must be cheap to find, and must not fail a check.
bool Lookup::isWorthPrefetching() const {
  Value source = ids;
  while (
      !rows.bufferOf(source) &&
      isa<tensor::CastOp, tensor::CollapseShapeOp, tensor::ExpandShapeOp, tensor::ExtractSliceOp>(
          source.getDefiningOp()))
    source = source.getDefiningOp()->getOperand(0);
  return table.isWorthPrefetching() && rows.bufferOf(source);
}

std::optional<Index> Lookup::readUpcomingId(ArrayRef<Index> index) const {
  if (index.empty() || !isWorthPrefetching())
    return std::nullopt;
  Indices shape = rows.shapeOf(ids);
  Index ahead = maxLookahead ? min(table.lookahead(), *maxLookahead) : table.lookahead();
  // Adds `ahead` to the index axis by axis, with carries. Only `ahead` is then divided, which is
  // the same for every id and can be hoisted out of the loops.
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

std::pair<Real, Real> Lookup::scaledNorm(const Row &row) const {
  double p = normType;
  Type type = wideType();
  if (p == 2) {
    // Far below `maxNorm`, the norm need not be exact.
    Moments squares = findSquares(b, row, type, {type, *maxNorm * *maxNorm * 0x1p-24});
    return {sqrt(squares.spread), squares.scale};
  }
  Real largest = sumColumns(b, row.width(), type, [&](Index column, Real so) {
    return maximum(so, abs(row.realAt(column)));
  });
  Real scale = Rescaling(type, 1).scaleFor(largest * largest);
  if (std::isinf(p))
    return {largest * scale, scale};
  // Dividing by the largest element first keeps the powers from overflowing.
  Real unit = select((largest > 0) & (largest < infinity), largest, 1);
  Real total = sumColumns(b, row.width(), type, [&](Index column, Real partial) {
    Real size = abs(row.realAt(column));
    return partial + (p == 1 ? size * scale : pow(size / unit, p));
  });
  return {p == 1 ? total : pow(total, 1 / p) * (unit * scale), scale};
}

Row Lookup::readWideRow(Index id) const {
  Type type = wideType();
  if (!maxNorm)
    return {b, table.width(), [&b = b, stored = table.row(id), type](Index column) {
              return convertFloat(b, stored.at(column), type);
            }};
  Row stored = table.keptRow(id);
  auto [norm, scale] = scaledNorm(stored);
  Condition isAbove = norm > scale * *maxNorm;
  // The two factors are applied one after the other, since their product could underflow.
  Real first = select(isAbove, scale, 1);
  Real second = select(isAbove, *maxNorm / (norm + scale * 1e-7), 1);
  return {b, table.width(), [=](Index column) { return stored.realAt(column) * first * second; }};
}

} // namespace sluice
