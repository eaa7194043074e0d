#include "Rows/Offsets.h"
#include "Rows/RowLowering.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;

namespace sluice {
namespace {

/// A smaller table stays in the second-level cache, where prefetching gains nothing.
constexpr int64_t minPrefetchedTableBytes = 256 << 10;

/// What all lookups share: reading ids, and the table rows that they name.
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

  Index readId(ArrayRef<Index> index) const {
    return integerToIndex(b, rows.element(op.getIds(), index));
  }

  Index readCheckedId(ArrayRef<Index> index) const {
    Index id = readId(index);
    requireIdInTable(b, id, index, rows.nameOf({op.getIds(), "ids"}), height(),
                     rows.nameOf({op.getTable(), "table"}));
    return id;
  }

  Condition isPadding(Index id) const {
    std::optional<int64_t> padding = op.getPaddingIdx();
    return padding ? equal(id, fromEndIfNegative(*padding, height())) : false;
  }

  bool isWorthPrefetching() const {
    Indices table = rows.shapeOf(op.getTable());
    bool isSmall = table[0].constant() && table[1].constant() &&
                   (rows.bytesOf(op.getTable()) < minPrefetchedTableBytes).is(true);
    return !isSmall && rows.bufferOf(op.getTable()) && rows.bufferOf(op.getIds());
  }

  /// The id that is read a little after the one at `index`, across the ends of rows and bags. It is
  /// not checked, since a prefetch cannot fault.
  std::optional<Index> readUpcomingId(ArrayRef<Index> index) const {
    if (index.empty() || !isWorthPrefetching())
      return std::nullopt;
    Indices ids = rows.shapeOf(op.getIds());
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
      Buffer(b, rows.bufferOf(op.getTable())).prefetch({*id, column});
  }

  Real lpNorm(const Row &row) const {
    double p = op.getNormType();
    Type type = accumulationType(tableType());
    Real total = sumColumns(b, row.width(), type, [&](Index column, Real partial) {
      Real x = Real::widened(b, row.at(column));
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

  /// A table row in the accumulation type, scaled down to `max_norm` if there is one.
  Row readWideRow(Index id) const {
    Type type = accumulationType(tableType());
    std::optional<double> bound = op.getMaxNorm();
    Row stored = bound ? rows.keptRow(op.getTable(), id) : rows.row(op.getTable(), id);
    Value factor;
    if (bound) {
      Real norm = lpNorm(stored);
      factor = select(norm > *bound, *bound / (norm + 1e-7), 1);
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

struct GatherRowsLowering : LookupLowering<GatherRowsLowering, GatherRowsOp> {
  using LookupLowering::LookupLowering;

  static RowCost cost(GatherRowsOp) { return RowCost::Free; }

  static RowAccess access(GatherRowsOp op, OpOperand &operand) {
    return {&operand == &op.getIdsMutable() ? Reach::Scattered : Reach::Repeated};
  }

  /// 2-D ids are paths of a tree, whose one end is in cache and whose other is not. So the next
  /// path is fetched from both ends in turn, which keeps memory evenly busy.
  std::optional<Index> readIdToPrefetch(ArrayRef<Index> position) const {
    if (position.size() != 2 || !isWorthPrefetching())
      return readUpcomingId(position);
    Indices ids = rows.shapeOf(op.getIds());
    Index half = position[1] / 2;
    return readId({min(position[0] + 1, ids[0] - 1),
                   select(equal(position[1] % 2, 0), half, ids[1] - 1 - half)});
  }

  Rows emitRows(ArrayRef<Index> position) {
    Index id = readId(position);
    std::optional<Index> upcoming = readIdToPrefetch(position);
    return {Row(b, width(), [*this, id, upcoming](Index column) {
      prefetch(upcoming, column);
      return emitIf(
          b, inRange(id, height()),
          [&] { return Values{rows.element(op.getTable(), {id, column})}; },
          [&] { return Values{emitZero(b, tableType())}; })[0];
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

  Type sumType() const { return accumulationType(tableType()); }

  void emitPrologue() {
    rows.markPooling();
    if (op.getOffsets())
      Offsets(rows, op).checkEnds();
  }

  Bag findBag(Index number) const {
    if (!op.getOffsets())
      return {{number}, 0, rows.widthOf(op.getIds())};
    auto [begin, end] = Offsets(rows, op).find(number);
    return {{}, begin, end};
  }

  /// Padding is a valid id, so the ids that are passed over need no check.
  Index skipLeadingPadding(const Bag &bag) const {
    if (!op.getPaddingIdx())
      return bag.begin;
    return emitFold(b, bag.begin, bag.end, bag.begin, [&](Index slot, Index candidate) {
      Condition skips = equal(slot, candidate) & isPadding(readId(bag.indexOf(slot)));
      return select(skips, slot + 1, candidate);
    });
  }

  Index countMembers(const Bag &bag) const {
    if (!op.getPaddingIdx())
      return bag.end - bag.begin;
    return emitFold(b, bag.begin, bag.end, 0, [&](Index slot, Index count) {
      return count + select(isPadding(readId(bag.indexOf(slot))), 0, 1);
    });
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
  attachRowLowerings<SluiceDialect, EmbeddingLowering, EmbeddingBagLowering, GatherRowsLowering>(
      registry);
}

} // namespace sluice
