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

  /// Lays the kept columns end to end, with the first and the last lap cut short.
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

} // namespace

void registerPadRows(DialectRegistry &registry) {
  attachRowLowerings<SluiceDialect, PadLowering>(registry);
}

void populatePadDecompositions(RewritePatternSet &patterns) {
  patterns.add(ZeroPad1dOp::canonicalize).add(ZeroPad2dOp::canonicalize);
  patterns.add(ZeroPad3dOp::canonicalize);
}

} // namespace sluice
