#include "Rows/RowLowering.h"

#include "mlir/Dialect/Utils/StaticValueUtils.h"

using namespace mlir;

namespace sluice {
namespace {

struct PaddedAxis {
  Index extent, low, high;

  /// An axis of the result is `before` new elements, `kept` old ones from `firstKept` on, then
  /// `after` new ones.
  Index before() const { return max(low, 0); }
  Index after() const { return max(high, 0); }
  Index firstKept() const { return max(0 - low, 0); }
  Index kept() const { return extent + (min(low, 0) + min(high, 0)); }

  /// Where a position of the result reads. In constant mode that may be outside the input.
  Index sourceOf(PadMode mode, Index position) const {
    if (low.is(0) && high.is(0))
      return position;
    Index shifted = position - low;
    switch (mode) {
    case PadMode::Constant:
      return shifted;
    case PadMode::Reflect: {
      Index distance = max(shifted, 0 - shifted);
      return min(distance, 2 * (extent - 1) - distance);
    }
    case PadMode::Replicate:
      return clamp(shifted, 0, extent - 1);
    case PadMode::Circular:
      return firstKept() + (position + (kept() - before() % kept())) % kept();
    }
    llvm_unreachable("unknown mode");
  }
};

struct PadLowering : RowLowering<PadLowering, PadOp> {
  using RowLowering::RowLowering;

  static RowCost cost(PadOp) { return RowCost::PerRow; }

  static RowAccess access(PadOp op, OpOperand &) {
    int64_t shared = 0;
    while (shared < rowRankOf(op) && op.getStaticLow()[shared] == 0 &&
           op.getStaticHigh()[shared] == 0)
      ++shared;
    return {Reach::Rows, shared};
  }

  bool comesInSpans() { return true; }

  void emitSpans(ArrayRef<Index> position, SpanSink sink) {
    SmallVector<PaddedAxis> axes;
    for (auto [extent, low, high] :
         llvm::zip(rows.shapeOf(op.getInput()), op.getMixedLow(), op.getMixedHigh()))
      axes.push_back({extent, rows.indexOf(low), rows.indexOf(high)});
    if (axes.empty())
      axes.push_back({1, 0, 0});

    Indices source;
    Condition isInside = true;
    for (auto [axis, index] : llvm::zip(axes, position)) {
      source.push_back(axis.sourceOf(op.getMode(), index));
      if (op.getMode() == PadMode::Constant && !(axis.before().is(0) && axis.after().is(0)))
        isInside = isInside & inRange(source.back(), axis.extent);
    }
    emitBranches(
        b, isInside, [&] { emitPaddedRow(axes.back(), rows.row(op.getInput(), source), sink); },
        [&] { sink(0, width(), fillRow()); });
  }

  Row fillRow() const {
    return Row::splat(b, width(), op.getFill() ? op.getFill() : emitZero(b, elementTypeOf(op)));
  }

  void emitPaddedRow(const PaddedAxis &axis, const Row &input, SpanSink sink) const {
    Index before = axis.before(), kept = axis.kept(), after = axis.after();
    auto reading = [&](std::function<Index(Index)> sourceOf) {
      return Row(b, width(),
                 [input, sourceOf](Index column) { return input.at(sourceOf(column)); });
    };
    auto emitBetween = [&](const Row &left, const Row &right) {
      sink(0, before, left);
      sink(before, kept, input.shifted(0 - axis.low, width()));
      sink(before + kept, after, right);
    };
    switch (op.getMode()) {
    case PadMode::Constant:
      return emitBetween(fillRow(), fillRow());
    case PadMode::Reflect: {
      Index mirror = 2 * (axis.extent - 1) + axis.low;
      return emitBetween(reading([=](Index column) { return axis.low - column; }),
                         reading([=](Index column) { return mirror - column; }));
    }
    case PadMode::Replicate:
      return emitBetween(reading([](Index) { return Index(0); }),
                         reading([last = axis.extent - 1](Index) { return last; }));
    case PadMode::Circular:
      return emitLaps(axis, input, sink);
    }
  }

  /// Circular padding: repeats the kept columns end to end, with the first and the last repetition
  /// (*lap*) cut short.
  void emitLaps(const PaddedAxis &axis, const Row &input, SpanSink sink) const {
    Index before = axis.before(), kept = axis.kept(), head = before % kept;
    Index laps = (width() - head) / kept, tail = head + laps * kept;
    auto emitLap = [&](Index start, Index length, Index firstSource) {
      sink(start, length, input.shifted(axis.firstKept() + firstSource - start, width()));
    };
    emitLap(0, head, kept - head);
    emitFor(b, 0, laps, [&](Index lap) { emitLap(head + lap * kept, kept, 0); });
    emitLap(tail, width() - tail, 0);
  }
};

struct PadGradLowering : RowLowering<PadGradLowering, PadGradOp> {
  using RowLowering::RowLowering;

  /// Every `step`th position of the padded axis in `[begin, end)`.
  struct Readers {
    Index begin, end, step = 1;
  };

  static bool isAlongRows(Op op) { return op.getAxis() == rowRankOf(op); }

  static RowCost cost(Op) { return RowCost::PerRow; }
  static RowAccess access(Op op, OpOperand &) {
    return isAlongRows(op) ? RowAccess{Reach::Rows, op.getAxis()} : RowAccess{Reach::Scattered};
  }

  PaddedAxis paddedAxis() const {
    return {rows.shapeOf(op)[op.getAxis()], rows.indexOf(op.getLow()), rows.indexOf(op.getHigh())};
  }

  SmallVector<Readers, 3> readersOf(Index source) const {
    PaddedAxis axis = paddedAxis();
    Index padded = rows.shapeOf(op.getGrad())[op.getAxis()], own = source + axis.low;
    Index last = axis.extent - 1;
    auto single = [&](Index position, Condition exists) {
      return Readers{position, select(exists & inRange(position, padded), position + 1, position)};
    };
    if (op.getMode() == PadMode::Reflect)
      return {single(axis.low - source, source > 0), single(own, true),
              single(2 * last - source + axis.low, source < last)};
    if (op.getMode() == PadMode::Replicate)
      return {{select(source > 0, max(own, 0), 0),
               select(source < last, min(own + 1, padded), padded)}};
    Index inLap = source - axis.firstKept();
    return {{(max(inLap, 0) + axis.before()) % axis.kept(),
             select(inRange(inLap, axis.kept()), padded, 0), max(axis.kept(), 1)}};
  }

  Value sumOver(ArrayRef<Readers> all, function_ref<Value(Index)> read) const {
    Values total{emitZero(b, elementTypeOf(op))};
    for (const Readers &readers : all)
      total = emitFor(b, readers.begin, readers.end, readers.step, total,
                      [&](Index position, ValueRange partial) {
                        return Values{Real(b, partial[0]) + Real::widened(b, read(position))};
                      });
    return total[0];
  }

  /// The range of input elements that appear only once in the padded result, so that their gradient
  /// needs no sum.
  std::pair<Index, Index> findInterior() const {
    PaddedAxis axis = paddedAxis();
    Index begin = axis.firstKept(), end = begin + axis.kept();
    auto reach = [&](Index amount) {
      return select(amount > 0, op.getMode() == PadMode::Reflect ? amount + 1 : 1, 0);
    };
    if (op.getMode() == PadMode::Circular) {
      begin = begin + axis.after();
      end = end - axis.before();
    } else {
      begin = begin + reach(axis.low);
      end = end - reach(axis.high);
    }
    begin = min(begin, axis.extent);
    return {begin, max(begin, end)};
  }

  bool comesInSpans() { return isAlongRows(op); }

  void emitSpans(ArrayRef<Index> position, SpanSink sink) {
    Row grad = rows.keptRow(op.getGrad(), position);
    Row edge(b, width(), [*this, grad](Index column) {
      return sumOver(readersOf(column), [&](Index reader) { return grad.at(reader); });
    });
    Row own = grad.shifted(rows.indexOf(op.getLow()), width());
    auto [begin, end] = findInterior();
    auto emitEdge = [&](Index first, Index length) {
      // The readers of a known column are known too, and need no loop.
      constexpr int64_t maxUnrolled = 4;
      if (!first.constant() || !(length <= maxUnrolled).is(true))
        return sink(first, length, edge);
      for (int64_t step = 0; !length.is(step); ++step)
        sink(first + step, 1, edge);
    };
    emitEdge(0, begin);
    sink(begin, end - begin, {b, width(), [own](Index column) { return own.realAt(column); }});
    emitEdge(end, width() - end);
  }

  Rows emitRows(ArrayRef<Index> position) {
    if (isAlongRows(op))
      return RowLowering::emitRows(position);
    return {
        Row(b, width(),
            [*this, all = readersOf(position[op.getAxis()]), at = Indices(position)](Index column) {
              return sumOver(all, [&](Index reader) {
                Indices source = at;
                source[op.getAxis()] = reader;
                return rows.row(op.getGrad(), source).at(column);
              });
            })};
  }
};

} // namespace

void registerPadRows(DialectRegistry &registry) {
  attachRowLowerings<SluiceDialect, PadLowering, PadGradLowering>(registry);
}

} // namespace sluice
