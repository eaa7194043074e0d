#include "Passes.h"
#include "Vector/Totals.h"

using namespace mlir;

namespace sluice {
#define GEN_PASS_DEF_CPUVECTORIZEPASS
#include "Passes.h.inc"

namespace {

/// Vectors in one step of a sweep that neither gathers nor reduces.
constexpr int64_t unroll = 4;
/// Enough independent totals to keep two pipes of latency 4 busy. A sweep's reductions share them.
/// With `chunkColumns` and `narrowLanes`, it fixes the order of every reduction.
constexpr int64_t reductionUnroll = 8;
/// A long reduction starts afresh this often, which bounds its rounding error.
constexpr int64_t chunkColumns = 4096;
/// The last vector width that a tail tries before single columns.
constexpr int64_t narrowLanes = 4;

/// Further ahead, the ids of a small call are used up before the prefetches start to pay.
constexpr int64_t maxLookaheadRows = 32;

class SweepVectorizer {
public:
  SweepVectorizer(linalg::GenericOp sweep, const LaneAnalysis &analysis, const Totals &totals,
                  CpuScheduleAttr schedule)
      : b(sweep.getLoc(), sweep), sweep(sweep), analysis(analysis), totals(totals),
        schedule(schedule), lanes(schedule.getVectorBits() / 8 / analysis.widestBytes()),
        length(b, lengthOf(b, sweep)) {}

  void run() {
    if (!totals.empty())
      return emitReduction();
    if (std::optional<int64_t> columns = length.constant())
      return emitKnownLength(*columns);
    int64_t registers =
        analysis.hasInnerLoop() ? llvm::bit_floor<uint64_t>(schedule.getStripRegisters()) : unroll;
    // Each step of a gather walks its whole bag, so there the steps halve and none repeats.
    for (; registers >= 1; registers /= analysis.hasInnerLoop() ? 2 : unroll)
      emitSteps(cutIntoPieces(registers * lanes, mapLanes()), {});
    for (int64_t width : tailWidths())
      emitSteps(cutIntoPieces(width, width), {});
  }

private:
  /// Two registers of f32 narrow to one of halves in fewer instructions than each does alone.
  int64_t mapLanes() const {
    bool narrows = analysis.narrowestStoredBytes() < analysis.widestBytes();
    return narrows && !analysis.hasInnerLoop() ? 2 * lanes : lanes;
  }

  SmallVector<int64_t> tailWidths() const {
    if (lanes > narrowLanes)
      return {narrowLanes, 1};
    return {1};
  }

  Index endOfWholeSteps(int64_t columns) const {
    return done + (length - done) / columns * columns;
  }

  void store(const Place &place, Value value) {
    auto write = vector::StoreOp::create(b, value, place.buffer, place.indices(b));
    auto alignment = sweep->getAttrOfType<IntegerAttr>(streamingAttrName);
    if (!alignment)
      return;
    auto type = cast<VectorType>(value.getType());
    write.setNontemporal(true);
    write.setAlignment(
        std::min(type.getNumElements() * elementBytes(type.getElementType()), alignment.getInt()));
  }

  /// `partials` holds a vector for each piece of each reduction in turn. Returns their next values.
  Values emitStep(Index column, const Pieces &pieces, ValueRange partials) {
    auto load = [&](Operation *, size_t, const Place &place, int64_t count) -> Value {
      auto type = VectorType::get(count, elementTypeOf(place.buffer));
      return vector::LoadOp::create(b, type, place.buffer, place.indices(b));
    };
    SmallVector<Values> arguments(sweep->getNumOperands());
    for (auto [operand, argument, values] :
         llvm::zip(sweep.getOperands(), sweep.getBody()->getArguments(), arguments)) {
      if (rankOf(operand) == 0) {
        values = partials.take_front(pieces.size());
        partials = partials.drop_front(pieces.size());
      } else if (!argument.use_empty()) {
        Place first = Place::startOf(b, operand) + column;
        for (auto [number, piece] : llvm::enumerate(pieces))
          values.push_back(load(nullptr, number, first + piece.offset, piece.lanes));
      }
    }
    Values results = widenBody(b, sweep, analysis, column, pieces, arguments, load), nextPartials;
    for (auto [number, destination] : llvm::enumerate(sweep.getOutputs())) {
      ValueRange values = ValueRange(results).slice(number * pieces.size(), pieces.size());
      if (rankOf(destination) == 0) {
        llvm::append_range(nextPartials, values);
        continue;
      }
      Place first = Place::startOf(b, destination) + column;
      for (auto [piece, value] : llvm::zip(pieces, values))
        store(first + piece.offset, value);
    }
    return nextPartials;
  }

  Values emitLoop(Index begin, Index end, const Pieces &pieces, ValueRange partials) {
    return emitFor(
        b, begin, end, columnsOf(pieces), partials,
        [&](Index column, ValueRange carried) { return emitStep(column, pieces, carried); });
  }

  /// Takes as many steps of this shape as still fit.
  Values emitSteps(const Pieces &pieces, ValueRange partials) {
    Index end = endOfWholeSteps(columnsOf(pieces));
    return emitLoop(std::exchange(done, end), end, pieces, partials);
  }

  /// Equal steps, the last of which also takes the odd columns.
  void emitKnownLength(int64_t columns) {
    int64_t vectors = columns / lanes;
    int64_t most = analysis.hasInnerLoop() ? schedule.getStripRegisters() : unroll;
    int64_t steps = std::max<int64_t>(llvm::divideCeilSigned(vectors, most), 1);
    int64_t stepColumns =
        (analysis.hasInnerLoop() ? llvm::divideCeilSigned(vectors, steps) : unroll) * lanes;
    bool isEven = stepColumns > 0 && columns == steps * stepColumns;
    int64_t looped = isEven ? columns : (steps - 1) * stepColumns;
    if (looped > 0)
      emitLoop(0, looped, cutIntoPieces(stepColumns, mapLanes()), {});
    if (looped < columns)
      emitLoop(looped, columns, cutIntoPieces(columns - looped, mapLanes()), {});
  }

  /// The same ladder of widths whether or not the length is known, so that the bits are too.
  void emitReduction() {
    int64_t each = std::max<int64_t>(reductionUnroll / llvm::bit_ceil(totals.size()), 2);
    Pieces block = cutIntoPieces(each * lanes, lanes);
    Values identities = totals.emitIdentities(b, block);
    Index end = endOfWholeSteps(each * lanes);
    Values partials =
        emitFor(b, 0, end, chunkColumns, identities, [&](Index first, ValueRange merged) {
          Values chunk = emitLoop(first, min(first + chunkColumns, end), block, identities);
          return totals.emitMerge(b, merged, chunk);
        });
    done = end;
    SmallVector<int64_t> widths{2 * lanes, lanes};
    widths.append(tailWidths());
    for (int64_t width : widths)
      partials = emitSteps(cutIntoPieces(width, lanes), totals.emitFold(b, partials, width));
    totals.emitStore(b, partials);
  }

  Emitter b;
  linalg::GenericOp sweep;
  const LaneAnalysis &analysis;
  const Totals &totals;
  CpuScheduleAttr schedule;
  int64_t lanes;
  Index length;
  Index done = 0;
};

void resolveLookahead(LookaheadOp op, int64_t prefetchLines) {
  Emitter b(op.getLoc(), op);
  Index rows = prefetchLines * cacheLineBytes / Index(b, op.getRowBytes());
  op.replaceAllUsesWith(clamp(rows, 1, maxLookaheadRows).toValue(b));
  op.erase();
}

void applySchedule(KernelOp kernel) {
  auto schedule = dyn_cast_if_present<CpuScheduleAttr>(kernel.getScheduleAttr());
  int64_t prefetchLines = schedule ? schedule.getPrefetchLines() : 0;
  kernel.walk([&](LookaheadOp op) { resolveLookahead(op, prefetchLines); });
  if (prefetchLines == 0)
    kernel.walk([](memref::PrefetchOp op) { op.erase(); });
  if (!schedule)
    return;
  kernel.walk([&](linalg::GenericOp sweep) {
    std::optional<LaneAnalysis> analysis = LaneAnalysis::run(sweep, LaneAnalysis::Stores::Widen);
    std::optional<Totals> totals = Totals::of(sweep);
    if (!analysis || !totals)
      return;
    SweepVectorizer(sweep, *analysis, *totals, schedule).run();
    sweep.erase();
  });
}

struct CpuVectorizePass : impl::CpuVectorizePassBase<CpuVectorizePass> {
  void runOnOperation() override {
    llvm::for_each(getOperation().getOps<KernelOp>(), applySchedule);
  }
};

} // namespace
} // namespace sluice
