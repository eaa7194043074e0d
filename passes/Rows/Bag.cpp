#include "Rows/Bag.h"

using namespace mlir;

namespace sluice {

Bag::Bag(const Lookup &lookup, const std::optional<Offsets> &offsets, Index number, BagMode mode,
         Value weights)
    : begin(0), end(lookup.rows.widthOf(lookup.ids)), lookup(lookup), b(lookup.b), mode(mode),
      weights(weights) {
  if (offsets)
    std::tie(begin, end) = offsets->find(number);
  else
    position.push_back(number);
}

Indices Bag::indexOf(Index slot) const {
  Indices index = position;
  index.push_back(slot);
  return index;
}

Index Bag::countWhere(function_ref<Condition(Index)> holds) const {
  return emitFold(b, begin, end, 0, [&](Index slot, Index count) {
    return count + select(holds(lookup.readId(indexOf(slot))), 1, 0);
  });
}

Index Bag::countMembers() const {
  return mayLeaveOut() ? countWhere([&](Index id) { return !isLeftOut(id); }) : end - begin;
}

/// The slot of the first id that is neither padding nor skipped. The ids before it need no range
/// check.
Index Bag::findFirstMember() const {
  if (!mayLeaveOut())
    return begin;
  return emitFold(b, begin, end, begin, [&](Index slot, Index candidate) {
    Condition skips = equal(slot, candidate) & isLeftOut(lookup.readId(indexOf(slot)));
    return select(skips, slot + 1, candidate);
  });
}

Value Bag::readWeight(Index slot) const {
  if (!weights)
    return nullptr;
  return convertFloat(b, lookup.rows.element(weights, indexOf(slot)), lookup.wideType());
}

Value Bag::accumulate(Value total, Value value, Value weight) const {
  if (weight)
    return math::FmaOp::create(b, weight, value, total);
  if (mode != BagMode::Max)
    return arith::AddFOp::create(b, total, value);
  // Neither of arith's maximum ops treats NaN as PyTorch does.
  Value isGreater = arith::CmpFOp::create(b, arith::CmpFPredicate::OGT, value, total);
  return arith::SelectOp::create(b, isGreater, value, total);
}

/// A maximum starts from the bag's first row. Other modes, and an empty bag, start from zero.
Condition Bag::startsFromFirstRow() const { return mode == BagMode::Max ? begin < end : false; }

Row Bag::readFirstRow() const { return lookup.readWideRow(lookup.readCheckedId(indexOf(begin))); }

/// The loop over the bag sits inside the recipe of a column. When the vectoriser runs several
/// columns at once (a *strip*), their totals then stay in registers.
Row Bag::poolByColumns() const {
  return {b, lookup.table.width(), [*this](Index column) {
            Values start = emitIf(
                b, startsFromFirstRow(), [&] { return Values{readFirstRow().at(column)}; },
                [&] { return Values{emitZero(b, lookup.wideType())}; });
            return emitFor(b, begin, end, 1, start, [&](Index slot, ValueRange total) {
              lookup.prefetch(lookup.readUpcomingId(indexOf(slot)), column);
              Index id = lookup.readCheckedId(indexOf(slot));
              return emitIf(
                  b, isLeftOut(id), [&] { return Values(total); },
                  [&] {
                    Value value = lookup.readWideRow(id).at(column);
                    return Values{accumulate(total[0], value, readWeight(slot))};
                  });
            })[0];
          }};
}

/// For `max_norm`, which needs all of a table row before it can use any of it.
Row Bag::poolByRows() const {
  Index width = lookup.table.width();
  StoredRow scratch = allocateScratch(b, width, lookup.wideType());
  Row totals = scratch.asRow(b, width);
  auto assign = [&](const Row &values) { writeSpan(b, scratch, 0, width, values); };
  emitBranches(
      b, startsFromFirstRow(), [&] { assign(readFirstRow()); },
      [&] { assign(Row::splat(b, width, emitZero(b, lookup.wideType()))); });
  emitFor(b, begin, end, [&](Index slot) {
    std::optional<Index> upcoming = lookup.readUpcomingId(indexOf(slot));
    Index id = lookup.readCheckedId(indexOf(slot));
    auto addRow = [&] {
      Row row = lookup.readWideRow(id);
      Value weight = readWeight(slot);
      assign({b, width, [&](Index column) {
                lookup.prefetch(upcoming, column);
                Value total = totals.at(column);
                return accumulate(total, row.at(column), weight);
              }});
    };
    emitBranches(b, isLeftOut(id), [] {}, addRow);
  });
  return totals;
}

Row Bag::pool() {
  lookup.countSkipped([&] { return countWhere([&](Index id) { return lookup.isSkipped(id); }); });
  if (mode == BagMode::Max)
    begin = findFirstMember();
  Value count;
  if (mode == BagMode::Mean)
    count = indexToFloat(b, max(countMembers(), 1), lookup.wideType());
  Row pooled = lookup.maxNorm ? poolByRows() : poolByColumns();
  return {b, pooled.width(), [&b = b, pooled, count](Index column) -> Value {
            Value value = pooled.at(column);
            return count ? arith::DivFOp::create(b, value, count) : value;
          }};
}

} // namespace sluice
