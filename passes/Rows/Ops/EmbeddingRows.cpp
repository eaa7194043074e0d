#include "Rows/Bag.h"
#include "Rows/RowLowering.h"

using namespace mlir;

namespace sluice {
namespace {

template <typename Self, typename Op>
struct LookupLowering : RowLowering<Self, Op> {
  using RowLowering<Self, Op>::RowLowering, RowLowering<Self, Op>::op, RowLowering<Self, Op>::rows;

  static RowAccess access(Op op, OpOperand &operand) {
    return {&operand == &op.getIdsMutable() ? Reach::Scattered : Reach::Repeated};
  }

  Index bytesRead(OpOperand &operand) {
    if (&operand != &op.getTableMutable())
      return rows.bytesOf(operand.get());
    return Table(rows, op.getTable()).bytesRead(rows.countOf(op.getIds()));
  }
};

struct EmbeddingLowering : LookupLowering<EmbeddingLowering, EmbeddingOp> {
  using LookupLowering::LookupLowering;

  /// True if bad ids are skipped. Reading a row then branches and may count the id, so it must not
  /// be repeated.
  static bool maySkip(EmbeddingOp op) { return badIdsIn(op) != BadIds::Error; }

  static RowCost cost(EmbeddingOp op) {
    return op.getMaxNorm() || maySkip(op) ? RowCost::PerRow : RowCost::Free;
  }

  Row readRow(const Lookup &lookup, ArrayRef<Index> position, Index id) const {
    std::optional<Index> upcoming = lookup.readUpcomingId(position);
    Row source = op.getMaxNorm() ? lookup.readWideRow(id) : lookup.table.row(id);
    Condition isZeroed = op.getZeroPaddingOutput() ? lookup.isPadding(id) : false;
    return {b, width(), [*this, lookup, upcoming, source, isZeroed](Index column) -> Value {
              lookup.prefetch(upcoming, column);
              Value value = source.at(column);
              if (op.getMaxNorm())
                value = convertFloat(b, value, elementTypeOf(op));
              if (isZeroed.is(false))
                return value;
              Value zero = emitZero(b, elementTypeOf(op));
              return arith::SelectOp::create(b, isZeroed.toValue(b), zero, value);
            }};
  }

  Rows emitRows(ArrayRef<Index> position) {
    if (maySkip(op))
      return LookupLowering::emitRows(position);
    Lookup lookup = Lookup::of(rows, op);
    return {readRow(lookup, position, lookup.readCheckedId(position))};
  }

  bool comesInSpans() { return maySkip(op); }

  void emitSpans(ArrayRef<Index> position, SpanSink sink) {
    Lookup lookup = Lookup::of(rows, op);
    Index id = lookup.readCheckedId(position);
    emitBranches(
        b, lookup.isSkipped(id),
        [&] {
          lookup.countSkipped([] { return 1; });
          sink(0, width(), Row::splat(b, width(), emitZero(b, elementTypeOf(op))));
        },
        [&] { sink(0, width(), readRow(lookup, position, id)); });
  }
};

struct GatherRowsLowering : LookupLowering<GatherRowsLowering, GatherRowsOp> {
  using LookupLowering::LookupLowering;

  static RowCost cost(GatherRowsOp) { return RowCost::Free; }

  /// 2-D ids are paths through a tree: the nodes near the root are in cache, and those near the
  /// leaf are not. So the next path is prefetched from both ends in turn, which keeps memory evenly
  /// busy.
  std::optional<Index> readIdToPrefetch(const Lookup &lookup, ArrayRef<Index> position) const {
    if (position.size() != 2 || !lookup.isWorthPrefetching())
      return lookup.readUpcomingId(position);
    Indices ids = rows.shapeOf(op.getIds());
    Index half = position[1] / 2;
    return lookup.readId({min(position[0] + 1, ids[0] - 1),
                          select(equal(position[1] % 2, 0), half, ids[1] - 1 - half)});
  }

  Rows emitRows(ArrayRef<Index> position) {
    Lookup lookup(rows, Table(rows, op.getTable()), op.getIds());
    Index id = lookup.readId(position);
    std::optional<Index> upcoming = readIdToPrefetch(lookup, position);
    return {Row(b, width(), [*this, lookup, id, upcoming](Index column) {
      lookup.prefetch(upcoming, column);
      return emitIf(
          b, inRange(id, lookup.table.height()),
          [&] { return Values{rows.element(op.getTable(), {id, column})}; },
          [&] { return Values{emitZero(b, elementTypeOf(op))}; })[0];
    })};
  }
};

struct EmbeddingBagLowering : LookupLowering<EmbeddingBagLowering, EmbeddingBagOp> {
  using LookupLowering::LookupLowering;

  static RowCost cost(EmbeddingBagOp) { return RowCost::PerRow; }
  static RowAccess access(EmbeddingBagOp, OpOperand &) { return {Reach::Repeated}; }

  std::optional<Offsets> findOffsets() const {
    return op.getOffsets() ? std::optional(Offsets(rows, op)) : std::nullopt;
  }

  void emitPrologue() {
    rows.markPooling();
    if (std::optional<Offsets> offsets = findOffsets())
      offsets->checkEnds();
  }

  Rows emitRows(ArrayRef<Index> position) {
    Row pooled =
        Bag(Lookup::of(rows, op), findOffsets(), position[0], op.getMode(), op.getWeights()).pool();
    return {Row(b, width(), [*this, pooled](Index column) {
      return convertFloat(b, pooled.at(column), elementTypeOf(op));
    })};
  }
};

} // namespace

void registerEmbeddingRows(DialectRegistry &registry) {
  attachRowLowerings<SluiceDialect, EmbeddingLowering, EmbeddingBagLowering, GatherRowsLowering>(
      registry);
}

} // namespace sluice
