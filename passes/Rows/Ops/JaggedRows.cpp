// Moving rows between their padded and their jagged form, and pooling sequences.
#include "Rows/Offsets.h"
#include "Rows/RowLowering.h"
#include "Support/Sums.h"

using namespace mlir;

namespace sluice {
namespace {

struct TakeRowsLowering : RowLowering<TakeRowsLowering, TakeRowsOp> {
  using RowLowering::RowLowering;

  static bool takesElements(Op op) { return rankOf(op.getInput()) == 2; }

  static RowCost cost(Op op) { return takesElements(op) ? RowCost::PerElement : RowCost::PerRow; }
  static RowAccess access(Op op, OpOperand &operand) {
    bool isInput = &operand == &op.getInputMutable();
    return {isInput != takesElements(op) ? Reach::Rows : Reach::Scattered};
  }

  Indices countedExtents() const {
    return Indices(ArrayRef(rows.shapeOf(op.getInput())).take_front(2));
  }
  Condition exists(Index id) const {
    Index count;
    rows.atLaunch([&] { count = saturatingProduct(countedExtents()); });
    return inRange(id, count);
  }
  Value zero() const { return emitZero(b, elementTypeOf(op)); }

  Rows emitRows(ArrayRef<Index> position) {
    if (!takesElements(op))
      return RowLowering::emitRows(position);
    Row ids = rows.row(op.getIds(), position);
    return {Row(b, width(), [*this, ids](Index column) {
      Index id = integerToIndex(b, ids.at(column));
      return emitIf(
          b, exists(id),
          [&] { return Values{rows.element(op.getInput(), delinearize(id, countedExtents()))}; },
          [&] { return Values{zero()}; })[0];
    })};
  }

  bool comesInSpans() { return !takesElements(op); }

  void emitSpans(ArrayRef<Index> position, SpanSink sink) {
    int64_t idRank = rankOf(op.getIds());
    Index id = rows.integer(op.getIds(), position.take_front(idRank));
    emitBranches(
        b, exists(id),
        [&] {
          Indices source = delinearize(id, countedExtents());
          llvm::append_range(source, position.drop_front(idRank));
          rows.spans(op.getInput(), source, sink);
        },
        [&] { sink(0, width(), Row::splat(b, width(), zero())); });
  }
};

template <typename Op>
Offsets offsetsOfValues(RowBuilder &rows, Op op) {
  return {rows, op.getOffsets(), rows.shapeOf(op.getValues())[0],
          rows.nameOf({op.getValues(), "values"})};
}

struct JaggedToPaddedLowering : RowLowering<JaggedToPaddedLowering, JaggedToPaddedOp> {
  using RowLowering::RowLowering;

  static RowCost cost(Op) { return RowCost::PerRow; }
  static RowAccess access(Op op, OpOperand &operand) {
    if (&operand == &op.getOffsetsMutable())
      return {Reach::Repeated};
    return {rankOf(op.getValues()) == 1 ? Reach::Scattered : Reach::Rows};
  }

  void emitPrologue() { offsetsOfValues(rows, op).checkEnds(); }

  bool comesInSpans() { return true; }

  void emitSpans(ArrayRef<Index> position, SpanSink sink) {
    auto [begin, end] = offsetsOfValues(rows, op).find(position[0]);
    Row fill = Row::splat(b, width(), op.getFill() ? op.getFill() : emitZero(b, elementTypeOf(op)));
    if (position.size() == 1) {
      Index kept = min(end - begin, width());
      sink(0, kept, rows.row(op.getValues(), {}).shifted(begin, width()));
      return sink(kept, width() - kept, fill);
    }
    Indices source(position.drop_front());
    source[0] = begin + source[0];
    emitBranches(
        b, source[0] < end, [&] { rows.spans(op.getValues(), source, sink); },
        [&] { sink(0, width(), fill); });
  }
};

/// It leads its group, since a row alone would have to search for its sequence.
struct DenseToJaggedLowering : RowLowering<DenseToJaggedLowering, DenseToJaggedOp> {
  using RowLowering::RowLowering;

  static RowCost cost(Op) { return RowCost::Leads; }
  static RowAccess access(Op op, OpOperand &operand) {
    return {&operand == &op.getDenseMutable() ? Reach::Rows : Reach::Repeated};
  }

  Offsets offsets() const { return {rows, op.getOffsets(), rows.shapeOf(op)[0], "the result"}; }
  void emitPrologue() { offsets().checkEnds(); }

  /// The row of a sequence at `source`, or zeros if the dense form has cut it off.
  Row readRow(ArrayRef<Index> source) const {
    Condition exists = source[1] < rows.shapeOf(op.getDense())[1];
    Value zero = emitZero(b, elementTypeOf(op));
    if (rows.bufferOf(op.getDense()))
      return {b, width(), [=, row = rows.row(op.getDense(), source), &b = b](Index column) {
                return emitIf(
                    b, exists, [&] { return Values{row.at(column)}; },
                    [&] { return Values{zero}; })[0];
              }};
    StoredRow kept = allocateScratch(b, width(), elementTypeOf(op));
    auto write = [&](Index start, Index length, const Row &values) {
      writeSpan(b, kept, start, length, values);
    };
    emitBranches(
        b, exists, [&] { rows.spans(op.getDense(), source, write); },
        [&] { write(0, width(), Row::splat(b, width(), zero)); });
    return kept.asRow(b, width());
  }

  void emitKernels(KernelBuilder &kernels) {
    Indices steps(ArrayRef(rows.shapeOf(op)).drop_back());
    steps[0] = offsets().numBags();
    kernels.launch(steps, kernels.groupBytes(), [&](ArrayRef<Index> at) {
      auto [begin, end] = offsets().find(at[0]);
      emitFor(b, 0, end - begin, [&, begin = begin](Index place) {
        Indices source(at), position(at);
        source.insert(source.begin() + 1, place);
        position[0] = begin + place;
        kernels.handOver(position, readRow(source));
      });
    });
  }
};

struct FindTokensLowering : RowLowering<FindTokensLowering, FindTokensOp> {
  using RowLowering::RowLowering;

  static RowCost cost(Op) { return RowCost::Whole; }
  static RowAccess access(Op, OpOperand &) { return {Reach::Scattered}; }

  void emitKernels(KernelBuilder &kernels) {
    Buffer offsets = kernels.bufferFor(op.getOffsets()),
           numbers = kernels.bufferFor(op.getNumbers()), places = kernels.bufferFor(op.getPlaces()),
           columns = kernels.bufferFor(op.getColumns());
    Indices shape = rows.shapeOf(op.getMask());
    kernels.launchSerial({}, kernels.groupBytes(), [&](ArrayRef<Index>) {
      offsets.store(Index(0), Index(0));
      emitFold(b, 0, shape[0], 0, [&](Index sequence, Index first) {
        Index end = emitFold(b, 0, shape[1], first, [&](Index column, Index next) {
          Condition isToken(b, rows.element(op.getMask(), {sequence, column}));
          Index place = sequence * shape[1] + column;
          places.store({place, 0}, Index(-1));
          columns.store({sequence, column}, Index(0));
          numbers.store({sequence, column}, select(isToken, next, -1));
          emitWhen(b, isToken, [&] {
            places.store({next, 0}, place);
            columns.store({sequence, next - first}, column);
          });
          return next + select(isToken, 1, 0);
        });
        offsets.store(sequence + 1, end);
        return end;
      });
    });
  }
};

struct PoolSegmentsLowering : RowLowering<PoolSegmentsLowering, PoolSegmentsOp> {
  using RowLowering::RowLowering;

  static RowCost cost(Op) { return RowCost::PerRow; }
  static RowAccess access(Op op, OpOperand &operand) {
    return {&operand == &op.getValuesMutable() ? Reach::Rows : Reach::Repeated};
  }

  void emitPrologue() {
    rows.markPooling();
    offsetsOfValues(rows, op).checkEnds();
  }

  Real combine(Real total, Real term) const {
    return op.getMode() == BagMode::Max ? maximum(total, term) : total + term;
  }

  /// Combines the rows `[begin, end)`, starting from `start`.
  Row poolChain(ArrayRef<Index> position, Index begin, Index end, Real start) const {
    auto rowAt = [*this, position = Indices(position)](Index number) {
      Indices source = position;
      source[0] = number;
      return rows.row(op.getValues(), source);
    };
    // The loop over stored rows is inside a column's recipe, which keeps the totals in registers.
    if (rows.bufferOf(op.getValues()))
      return {b, width(), [=, *this](Index column) {
                return emitFold(begin, end, start, [&](Index number, Real total) {
                  return combine(total, rowAt(number).realAt(column));
                });
              }};
    StoredRow totals = allocateScratch(b, width(), start.type());
    writeSpan(b, totals, 0, width(), Row::splat(b, width(), start));
    emitFor(b, begin, end, [&](Index number) { addRow(totals, rowAt(number)); });
    return totals.asRow(b, width());
  }

  void addRow(const StoredRow &totals, const Row &terms) const {
    writeSpan(b, totals, 0, width(), {b, width(), [&](Index column) {
                                        Real term = terms.realAt(column);
                                        return combine({b, totals.load(b, column)}, term);
                                      }});
  }

  Rows emitRows(ArrayRef<Index> position) {
    Type type = accumulationType(elementTypeOf(op));
    auto [begin, end] = offsetsOfValues(rows, op).find(position[0]);
    Real start = Real::constant(b, type, op.getMode() == BagMode::Max ? -infinity : 0);
    StoredRow totals = allocateScratch(b, width(), type);
    writeSpan(b, totals, 0, width(), Row::splat(b, width(), select(begin < end, start, 0)));
    emitFor(b, begin, end, maxChainLength, {}, [&, end = end](Index first, ValueRange) {
      addRow(totals, poolChain(position, first, min(first + maxChainLength, end), start));
      return Values();
    });
    Real count = Real::fromIndex(b, type, max(end - begin, 1));
    return {Row(b, width(), [*this, totals, count](Index column) {
      Real total(b, totals.load(b, column));
      return (op.getMode() == BagMode::Mean ? total / count : total).to(elementTypeOf(op));
    })};
  }
};

} // namespace

void registerJaggedRows(DialectRegistry &registry) {
  attachRowLowerings<SluiceDialect, FindTokensLowering, DenseToJaggedLowering,
                     JaggedToPaddedLowering, PoolSegmentsLowering, TakeRowsLowering>(registry);
}

} // namespace sluice
