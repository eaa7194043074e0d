#include "Rows/RowLowering.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;

namespace sluice {
namespace {

/// A smaller table stays in the second-level cache, where prefetching gains nothing.
constexpr int64_t minPrefetchedTableBytes = 256 << 10;

/// What `embedding` and `embedding_bag` share: reading ids, and the table rows that they name.
template <typename Self, typename Op>
struct LookupLowering : RowLowering<Self, Op> {
  using RowLowering<Self, Op>::RowLowering, RowLowering<Self, Op>::op, RowLowering<Self, Op>::rows,
      RowLowering<Self, Op>::b, RowLowering<Self, Op>::width;

  static RowAccess access(Op, OpOperand &) { return {Reach::Repeated}; }

  Index bytesRead(OpOperand &operand) {
    if (&operand != &op.getTableMutable())
      return rows.bytesOf(operand.get());
    return saturatingProduct({min(rows.countOf(op.getIds()), height()), rowBytes()});
  }

  Type tableType() const { return elementTypeOf(op.getTable()); }
  Index height() const { return rows.shapeOf(op.getTable()).front(); }
  Index rowBytes() const { return width() * elementBytes(tableType()); }

  /// Such as `ids[{}, {}]`.
  std::string elementName(Operand operand) const {
    std::string name = StringRef(rows.nameOf(operand)).trim('\'').str();
    SmallVector<StringRef> places(rankOf(operand.value), "{}");
    return places.empty() ? name : name + "[" + llvm::join(places, ", ") + "]";
  }

  Index readId(ArrayRef<Index> index) const {
    return integerToIndex(b, rows.element(op.getIds(), index));
  }

  Index readCheckedId(ArrayRef<Index> index) const {
    Index id = readId(index);
    Indices shown(index);
    shown.append({id, height()});
    emitRequire(b, inRange(id, height()),
                elementName({op.getIds(), "ids"}) + " is {}, but " +
                    rows.nameOf({op.getTable(), "table"}) + " has {} rows",
                shown);
    return id;
  }

  Condition isPadding(Index id) const {
    std::optional<int64_t> padding = op.getPaddingIdx();
    return padding ? equal(id, fromEndIfNegative(*padding, height())) : false;
  }

  /// The id that is read a little after the one at `index`, across the ends of rows and bags. It is
  /// not checked, since a prefetch cannot fault.
  std::optional<Index> readUpcomingId(ArrayRef<Index> index) const {
    Indices table = rows.shapeOf(op.getTable()), ids = rows.shapeOf(op.getIds());
    bool isSmall = table[0].constant() && table[1].constant() &&
                   (rows.bytesOf(op.getTable()) < minPrefetchedTableBytes).is(true);
    if (isSmall || index.empty() || !rows.bufferOf(op.getTable()) || !rows.bufferOf(op.getIds()))
      return std::nullopt;
    // Adds with carries, so that the divisions are the same for every id and leave the loops.
    Index ahead(b, LookaheadOp::create(b, rowBytes().toValue(b)).getResult()), carry = 0;
    Indices upcoming = delinearize(ahead, ids);
    for (size_t axis = ids.size(); axis-- > 1;) {
      Index sum = index[axis] + upcoming[axis] + carry;
      carry = select(sum < ids[axis], 0, 1);
      upcoming[axis] = select(sum < ids[axis], sum, sum - ids[axis]);
    }
    upcoming[0] = min(index[0] + upcoming[0] + carry, ids[0] - 1);
    return readId(upcoming);
  }

  void prefetch(std::optional<Index> id, Index column) const {
    if (id)
      memref::PrefetchOp::create(b, rows.bufferOf(op.getTable()), toValues(b, {*id, column}),
                                 /*isWrite=*/false, /*localityHint=*/3, /*isDataCache=*/true);
  }

  Value lpNorm(const Row &row) const {
    Type type = accumulationType(tableType());
    double p = op.getNormType();
    Value total = reduceRow(b, row, type, [&](Value partial, Value element) -> Value {
      Value x = convertFloat(b, element, type);
      if (p == 2)
        return math::FmaOp::create(b, x, x, partial);
      x = math::AbsFOp::create(b, x);
      if (std::isinf(p))
        return arith::MaximumFOp::create(b, partial, x);
      if (p != 1)
        x = math::PowFOp::create(b, x, emitFloat(b, type, p));
      return arith::AddFOp::create(b, partial, x);
    });
    if (p == 2)
      return math::SqrtOp::create(b, total);
    if (p == 1 || std::isinf(p))
      return total;
    return math::PowFOp::create(b, total, emitFloat(b, type, 1 / p));
  }

  /// A table row in the accumulation type, scaled down to `max_norm` if there is one.
  Row readWideRow(Index id) const {
    Type type = accumulationType(tableType());
    std::optional<double> bound = op.getMaxNorm();
    Row stored = bound ? rows.keptRow(op.getTable(), id) : rows.row(op.getTable(), id);
    Value factor;
    if (bound) {
      Value norm = lpNorm(stored), limit = emitFloat(b, type, *bound);
      Value shrink =
          arith::DivFOp::create(b, limit, arith::AddFOp::create(b, norm, emitFloat(b, type, 1e-7)));
      Value isOver = arith::CmpFOp::create(b, arith::CmpFPredicate::OGT, norm, limit);
      factor = arith::SelectOp::create(b, isOver, shrink, emitFloat(b, type, 1));
    }
    return {b, width(), [&b = b, stored, factor, type](Index column) -> Value {
              Value value = convertFloat(b, stored.at(column), type);
              return factor ? arith::MulFOp::create(b, value, factor) : value;
            }};
  }
};

struct EmbeddingLowering : LookupLowering<EmbeddingLowering, EmbeddingOp> {
  using LookupLowering::LookupLowering;

  static RowCost cost(EmbeddingOp op) { return op.getMaxNorm() ? RowCost::PerRow : RowCost::Free; }

  static RowAccess access(EmbeddingOp op, OpOperand &operand) {
    return {&operand == &op.getIdsMutable() ? Reach::Scattered : Reach::Repeated};
  }

  Rows emitRows(ArrayRef<Index> position) {
    Index id = readCheckedId(position);
    std::optional<Index> upcoming = readUpcomingId(position);
    Row source = op.getMaxNorm() ? readWideRow(id) : rows.row(op.getTable(), id);
    Condition isZeroed = op.getZeroPaddingOutput() ? isPadding(id) : false;
    return {Row(b, width(), [*this, upcoming, source, isZeroed](Index column) -> Value {
      prefetch(upcoming, column);
      Value value = source.at(column);
      if (op.getMaxNorm())
        value = convertFloat(b, value, tableType());
      if (isZeroed.is(false))
        return value;
      Value zero = emitZero(b, tableType());
      return arith::SelectOp::create(b, isZeroed.toValue(b), zero, value);
    })};
  }
};

struct EmbeddingBagLowering : LookupLowering<EmbeddingBagLowering, EmbeddingBagOp> {
  using LookupLowering::LookupLowering;

  /// The ids at `[begin, end)` along the last axis, under `position` on the first if there are two.
  struct Bag {
    Indices position;
    Index begin, end;

    Indices indexOf(Index slot) const {
      Indices index = position;
      index.push_back(slot);
      return index;
    }
  };

  static RowCost cost(EmbeddingBagOp) { return RowCost::PerRow; }

  Index numBags() const { return rows.shapeOf(op.getResult()).front(); }
  Index numIds() const { return rows.widthOf(op.getIds()); }
  Type sumType() const { return accumulationType(tableType()); }
  std::string offsetName() const { return elementName({op.getOffsets(), "offsets"}); }
  std::string idsName() const { return rows.nameOf({op.getIds(), "ids"}); }

  Index readOffset(Index bag) const {
    return integerToIndex(b, rows.element(op.getOffsets(), bag));
  }

  void emitPrologue() {
    rows.markPooling();
    if (!op.getOffsets())
      return;
    Condition hasOffsets = op.getIncludeLastOffset() ? true : numBags() > 0;
    emitBranches(
        b, hasOffsets,
        [&] {
          Index first = readOffset(0);
          emitRequire(b, equal(first, 0), offsetName() + " is {}, but must be 0", {0, first});
        },
        [] {});
    if (!op.getIncludeLastOffset())
      return;
    Index last = readOffset(numBags());
    emitRequire(b, equal(last, numIds()),
                offsetName() + " is {}, but the last offset must be the size of " + idsName() +
                    ", which is {}",
                {numBags(), last, numIds()});
  }

  Bag findBag(Index number) const {
    if (!op.getOffsets())
      return {{number}, 0, numIds()};
    auto requireWithinIds = [&](Index position, Index offset) {
      emitRequire(b, inRange(offset, numIds() + 1),
                  offsetName() + " is {}, but " + idsName() + " has {} elements",
                  {position, offset, numIds()});
    };
    Index next = number + 1, begin = readOffset(number);
    Index end = op.getIncludeLastOffset()
                    ? readOffset(next)
                    : select(next < numBags(), readOffset(min(next, numBags() - 1)), numIds());
    requireWithinIds(number, begin);
    requireWithinIds(next, end);
    emitRequire(b, begin <= end,
                offsetName() + " is {}, but offsets must not fall and " + offsetName() + " is {}",
                {next, end, number, begin});
    return {{}, begin, end};
  }

  /// Padding is a valid id, so the ids that are passed over need no check.
  Index skipLeadingPadding(const Bag &bag) const {
    if (!op.getPaddingIdx())
      return bag.begin;
    Value first = emitFor(b, bag.begin, bag.end, 1, bag.begin.toValue(b),
                          [&](Index slot, ValueRange carried) -> Values {
                            Index candidate(b, carried[0]);
                            Condition skips =
                                equal(slot, candidate) & isPadding(readId(bag.indexOf(slot)));
                            return {select(skips, slot + 1, candidate).toValue(b)};
                          })[0];
    return {b, first};
  }

  Index countMembers(const Bag &bag) const {
    if (!op.getPaddingIdx())
      return bag.end - bag.begin;
    Value count = emitFor(b, bag.begin, bag.end, 1, Index(0).toValue(b),
                          [&](Index slot, ValueRange carried) -> Values {
                            Index counts = select(isPadding(readId(bag.indexOf(slot))), 0, 1);
                            return {(Index(b, carried[0]) + counts).toValue(b)};
                          })[0];
    return {b, count};
  }

  Value readWeight(const Bag &bag, Index slot) const {
    if (!op.getWeights())
      return nullptr;
    return convertFloat(b, rows.element(op.getWeights(), bag.indexOf(slot)), sumType());
  }

  Value accumulate(Value total, Value value, Value weight) const {
    if (weight)
      return math::FmaOp::create(b, weight, value, total);
    if (op.getMode() != BagMode::Max)
      return arith::AddFOp::create(b, total, value);
    // Neither of arith's maximum ops treats NaN as PyTorch does.
    Value isGreater = arith::CmpFOp::create(b, arith::CmpFPredicate::OGT, value, total);
    return arith::SelectOp::create(b, isGreater, value, total);
  }

  /// Where a maximum starts; everything else, and an empty bag, starts from zero.
  Condition startsFromFirstRow(const Bag &bag) const {
    return op.getMode() == BagMode::Max ? bag.begin < bag.end : false;
  }

  /// The loop over the bag sits inside the recipe of a column. A schedule that runs a strip of
  /// columns at once then keeps the strip's totals in registers.
  Row poolByColumns(const Bag &bag) const {
    return {
        b, width(), [*this, bag](Index column) {
          Values start = emitIf(
              b, startsFromFirstRow(bag),
              [&] { return Values{readWideRow(readCheckedId(bag.indexOf(bag.begin))).at(column)}; },
              [&] { return Values{emitZero(b, sumType())}; });
          return emitFor(b, bag.begin, bag.end, 1, start, [&](Index slot, ValueRange total) {
            prefetch(readUpcomingId(bag.indexOf(slot)), column);
            Index id = readCheckedId(bag.indexOf(slot));
            return emitIf(
                b, isPadding(id), [&] { return Values(total); },
                [&] {
                  Value value = readWideRow(id).at(column);
                  return Values{accumulate(total[0], value, readWeight(bag, slot))};
                });
          })[0];
        }};
  }

  /// For `max_norm`, which needs all of a table row before it can use any of it.
  Row poolByRows(const Bag &bag) const {
    StoredRow scratch = allocateScratch(b, width(), sumType());
    Row totals = scratch.asRow(b, width());
    auto assign = [&](const Row &values) { writeSpan(b, scratch, 0, width(), values); };
    emitBranches(
        b, startsFromFirstRow(bag),
        [&] { assign(readWideRow(readCheckedId(bag.indexOf(bag.begin)))); },
        [&] { assign(Row::splat(b, width(), emitZero(b, sumType()))); });
    emitFor(b, bag.begin, bag.end, [&](Index slot) {
      std::optional<Index> upcoming = readUpcomingId(bag.indexOf(slot));
      Index id = readCheckedId(bag.indexOf(slot));
      auto addRow = [&] {
        Row row = readWideRow(id);
        Value weight = readWeight(bag, slot);
        assign({b, width(), [&](Index column) {
                  prefetch(upcoming, column);
                  Value total = totals.at(column);
                  return accumulate(total, row.at(column), weight);
                }});
      };
      emitBranches(b, isPadding(id), [] {}, addRow);
    });
    return totals;
  }

  Rows emitRows(ArrayRef<Index> position) {
    Bag bag = findBag(position.front());
    if (op.getMode() == BagMode::Max)
      bag.begin = skipLeadingPadding(bag);
    Value count;
    if (op.getMode() == BagMode::Mean)
      count = indexToFloat(b, max(countMembers(bag), 1), sumType());
    Row pooled = op.getMaxNorm() ? poolByRows(bag) : poolByColumns(bag);
    return {Row(b, width(), [*this, pooled, count](Index column) {
      Value value = pooled.at(column);
      if (count)
        value = arith::DivFOp::create(b, value, count);
      return convertFloat(b, value, tableType());
    })};
  }
};

} // namespace

void registerEmbeddingRows(DialectRegistry &registry) {
  attachRowLowerings<SluiceDialect, EmbeddingLowering, EmbeddingBagLowering>(registry);
}

} // namespace sluice
