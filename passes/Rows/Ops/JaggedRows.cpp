// Moving rows between their padded and their jagged form, and pooling sequences.
#include "Rows/Offsets.h"
#include "Rows/RowLowering.h"
#include "Support/Sums.h"

using namespace mlir;

namespace sluice {
namespace {

struct TakeRowsLowering : RowLowering<TakeRowsLowering, TakeRowsOp> {
  using RowLowering::RowLowering;

  static bool takesElements(Op op) { return op.getAxes() == rankOf(op.getInput()); }

  static RowCost cost(Op op) { return takesElements(op) ? RowCost::PerElement : RowCost::PerRow; }
  static RowAccess access(Op op, OpOperand &operand) {
    bool isInput = &operand == &op.getInputMutable();
    return {isInput != takesElements(op) ? Reach::Rows : Reach::Scattered};
  }

  Indices countedExtents() const {
    return Indices(ArrayRef(rows.shapeOf(op.getInput())).take_front(op.getAxes()));
  }
  Condition exists(Index id) const {
    Index count;
    rows.atLaunch([&] { count = saturatingProduct(countedExtents()); });
    return inRange(id, count);
  }
  Value fill() const { return op.getFill() ? op.getFill() : emitZero(b, elementTypeOf(op)); }

  Rows emitRows(ArrayRef<Index> position) {
    if (!takesElements(op))
      return RowLowering::emitRows(position);
    Row ids = rows.row(op.getIds(), position);
    return {Row(b, width(), [*this, ids](Index column) {
      Index id = integerToIndex(b, ids.at(column));
      return emitIf(
          b, exists(id),
          [&] { return Values{rows.element(op.getInput(), delinearize(id, countedExtents()))}; },
          [&] { return Values{fill()}; })[0];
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
        [&] { sink(0, width(), Row::splat(b, width(), fill())); });
  }
};

template <typename Self, typename Op>
struct SlotsLowering : RowLowering<Self, Op> {
  using Base = RowLowering<Self, Op>;
  using Base::Base, Base::op, Base::rows;

  /// In kernels of their own, so that offsets are checked even if their reader has no rows.
  static RowCost cost(Op) { return RowCost::Whole; }
  static RowAccess access(Op, OpOperand &) { return {Reach::Repeated}; }

  Offsets offsets() const {
    return {rows, op.getOffsets(), rows.indexOf(op.getTotal()), op.getSubject().str()};
  }
  void emitPrologue() { offsets().checkEnds(); }

  void emitKernels(KernelBuilder &kernels) {
    Buffer slots = kernels.bufferFor(op);
    kernels.launch(offsets().numBags(), kernels.groupBytes(), [&](ArrayRef<Index> sequence) {
      auto [begin, end] = offsets().find(sequence[0]);
      static_cast<Self *>(this)->fill(slots, sequence[0], begin, end - begin,
                                      rows.indexOf(op.getLength()));
    });
  }

  /// Writes `room` slots from `start` on: `count` that rise from `first`, and then -1.
  void write(const StoredRow &target, Index start, Index room, Index first, Index count) const {
    Emitter &b = rows.emitter();
    Index width = Base::width(), shift = first - start, kept = min(count, room);
    writeSpan(b, target, start, kept,
              {b, width, [&](Index column) { return toI64(b, column + shift); }});
    writeSpan(b, target, start + kept, room - kept, Row::splat(b, width, toI64(b, -1)));
  }
};

struct PaddedSlotsLowering : SlotsLowering<PaddedSlotsLowering, PaddedSlotsOp> {
  using SlotsLowering::SlotsLowering;

  void fill(const Buffer &slots, Index sequence, Index begin, Index count, Index length) const {
    write(slots.row(sequence), 0, length, begin, count);
  }
};

struct JaggedSlotsLowering : SlotsLowering<JaggedSlotsLowering, JaggedSlotsOp> {
  using SlotsLowering::SlotsLowering;

  void fill(const Buffer &slots, Index sequence, Index begin, Index count, Index length) const {
    write(slots.row({}), begin, count, sequence * length, length);
  }
};

struct FindTokensLowering : RowLowering<FindTokensLowering, FindTokensOp> {
  using RowLowering::RowLowering;

  static RowCost cost(Op) { return RowCost::Whole; }
  static RowAccess access(Op, OpOperand &) { return {Reach::Scattered}; }

  void emitKernels(KernelBuilder &kernels) {
    Buffer offsets = kernels.bufferFor(op.getOffsets()), numbers = kernels.bufferFor(op.getNumbers()),
           places = kernels.bufferFor(op.getPlaces()), columns = kernels.bufferFor(op.getColumns());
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

  Offsets offsets() const {
    return {rows, op.getOffsets(), rows.shapeOf(op.getValues())[0],
            rows.nameOf({op.getValues(), "values"})};
  }
  void emitPrologue() {
    rows.markPooling();
    offsets().checkEnds();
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
    auto [begin, end] = offsets().find(position[0]);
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
  attachRowLowerings<SluiceDialect, FindTokensLowering, JaggedSlotsLowering, PaddedSlotsLowering,
                     PoolSegmentsLowering, TakeRowsLowering>(registry);
}

} // namespace sluice
