#include "Cpu/Buffers.h"
#include "Cpu/Marks.h"
#include "Cpu/PlainSums.h"
#include "Cpu/Steps.h"
#include "Passes.h"
#include "Rows/Sweep.h"
#include "Support/Declined.h"
#include "Vector/Footprint.h"
#include "Vector/Totals.h"

#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;

namespace sluice {
#define GEN_PASS_DEF_CPUVECTORIZEPASS
#include "Passes.h.inc"

namespace {

/// The vector totals that a sweep's reductions have between them: enough to keep two execution
/// units with a latency of 4 cycles busy. With `Totals::chunkColumns` and `narrowLanes`, it fixes
/// the order of every reduction.
constexpr int64_t reductionUnroll = 8;
/// With narrower vectors, several sums have more totals between them, or their chains would be too
/// long for the cancellation in a variance.
constexpr int64_t leastReductionBits = reductionUnroll * 256;
/// Limits the registers of a strip when the row's length is unknown and the kernel does not pool;
/// see `stripColumns`.
constexpr int64_t maxSumRegisters = 8;
/// The last vector width that a tail tries before single columns.
constexpr int64_t narrowLanes = 4;

/// The most rows to prefetch ahead. With more, a small call would run out of ids before the
/// prefetches start to pay.
constexpr int64_t maxLookaheadRows = 32;

/// Vectors in one step of a sweep that neither gathers nor reduces. One that writes several rows
/// has work enough, and no registers to spare.
int64_t unrollOf(linalg::GenericOp sweep) {
  return !sweep.getOps<memref::StoreOp>().empty() ? 1 : isHeavy(sweep) ? 2 : 4;
}

class SweepVectorizer {
public:
  SweepVectorizer(linalg::GenericOp sweep, const LaneAnalysis &analysis, const Totals &totals,
                  CpuScheduleAttr schedule, const Footprint &ofKernel)
      : kernelReads(ofKernel.reads), b(sweep.getLoc(), sweep), sweep(sweep), analysis(analysis),
        totals(totals), schedule(schedule),
        lanes(schedule.getVectorBits() / 8 / analysis.widestBytes()), length(b, lengthOf(b, sweep)),
        unroll(unrollOf(sweep)), steps(b, sweep, analysis, lanes, schedule.getStripRegisters()) {}

  void run() {
    if (!totals.empty())
      return totals.emitChunks(b, length, sweep.getOutputs(),
                               [&](Index first) { return reduceChunk(first); });
    if (auto streaming = sweep->getAttrOfType<IntegerAttr>(streamingAttrName)) {
      alignment = streaming.getInt();
      if (alignment == 0)
        return emitStreamedLines();
    }
    if (std::optional<int64_t> columns = length.constant())
      return emitKnownLength(*columns);
    if (!mayOverlap() || isHeavy(sweep))
      emitFallingWidths();
    else if (analysis.hasInnerLoop())
      emitOverlappingStrips();
    else
      emitOverlappingSteps();
  }

private:
  Value destination() { return sweep.getOutputs().front(); }
  int64_t columnBytes() { return elementBytes(elementTypeOf(destination())); }
  /// The width of a strip (the columns that one walk of the inner loop handles) when the row's
  /// length is not known. The leftover columns need a copy of the body for half that width, a
  /// quarter, and so on. Only kernels that pool gain enough from the widest strip to justify that
  /// much code.
  int64_t stripColumns() {
    auto registers = static_cast<int64_t>(llvm::bit_floor<uint64_t>(schedule.getStripRegisters()));
    bool pools = sweep->getParentOfType<KernelOp>().getPools();
    return (pools ? registers : std::min(registers, maxSumRegisters)) * lanes;
  }
  Pieces piecesOf(int64_t columns) const { return cutIntoPieces(columns, steps.mapLanes()); }

  /// True if the last columns may be done by a whole vector that overlaps the one before.
  /// Overlapping stores stall a sweep that reads the row right afterwards, so in that case it pays
  /// only for a gather, which saves a walk of its bag.
  bool mayOverlap() {
    return alignment == 0 && Footprint(sweep).isRepeatable() &&
           (analysis.hasInnerLoop() || !kernelReads.contains(rootOf(destination())));
  }

  SmallVector<int64_t> tailWidths() const {
    if (lanes > narrowLanes)
      return {narrowLanes, 1};
    return {1};
  }

  Index endOfWholeSteps(int64_t columns, Index end) const {
    return done + (end - done) / columns * columns;
  }

  /// The columns before the destination's next cache line.
  Index columnsToLine() {
    Index address = emitAddress(b, Place::startOf(b, destination()));
    return lowBits(b, 0 - address, cacheLineBytes) / columnBytes();
  }

  Values emitLoop(Index begin, Index end, const Pieces &pieces, ValueRange partials = {}) {
    return emitFor(b, begin, end, columnsOf(pieces), partials,
                   [&](Index column, ValueRange carried) {
                     return steps.emit(column, pieces, carried, alignment);
                   });
  }

  /// Takes as many steps of this shape as fit before `limit`.
  void emitSteps(const Pieces &pieces, Index limit) {
    Index end = endOfWholeSteps(columnsOf(pieces), limit);
    emitLoop(std::exchange(done, end), end, pieces);
  }

  void emitNarrowSteps(Index limit) {
    for (int64_t width : tailWidths())
      emitSteps(cutIntoPieces(width, width), limit);
  }

  void emitFallingWidths() {
    // Each step of a gather walks its whole bag. So its widths fall by halves, and each width after
    // the first runs at most once.
    bool gathers = analysis.hasInnerLoop();
    for (int64_t columns = gathers ? stripColumns() : unroll * lanes; columns >= lanes;
         columns /= gathers ? 2 : std::max<int64_t>(unroll, 2))
      emitSteps(piecesOf(columns), length);
    emitNarrowSteps(length);
  }

  /// Does the last `rest` columns, at most `2 * half`, in one step: `half` columns from their start
  /// and `half` up to their end, which may overlap. For fewer columns it branches to a smaller
  /// `half`.
  void emitFromBothEnds(Index rest, int64_t half) {
    if (half == 0)
      return emitWhen(b, rest > 0, [&] { steps.emit(done, piecesOf(1)); });
    auto emitStep = [&] {
      Pieces pieces = piecesOf(half);
      for (Piece piece : piecesOf(half))
        pieces.push_back({rest - half + piece.offset, piece.lanes});
      steps.emit(done, pieces);
    };
    // With `half` = 2 the step also covers a rest of exactly 2, which saves the case `half` = 1.
    int64_t least = half == 2 ? 2 : half + 1;
    emitBranches(b, rest >= least, emitStep,
                 [&] { emitFromBothEnds(rest, half == 2 ? 0 : half / 2); });
  }

  /// Emits whole strips, then one step for all leftover columns, so that they cost only one more
  /// walk of the bag.
  void emitOverlappingStrips() {
    emitSteps(piecesOf(stripColumns()), length);
    emitFromBothEnds(length - done, stripColumns() / 2);
  }

  void emitOverlappingSteps() {
    auto emitWide = [&] {
      // A store across two cache lines costs as much as two.
      Condition isLong = length >= 2 * std::max(unroll * lanes, cacheLineBytes / columnBytes());
      done = select(isLong, columnsToLine() % lanes, 0);
      emitWhen(b, done > 0, [&] { steps.emit(0, piecesOf(lanes)); });
      emitSteps(piecesOf(unroll * lanes), length);
      emitFor(b, done, length, lanes, {}, [&](Index column, ValueRange) {
        return steps.emit(min(column, length - lanes), piecesOf(lanes));
      });
    };
    emitBranches(b, length < lanes, [&] { emitFromBothEnds(length, lanes / 2); }, emitWide);
  }

  /// Writes whole cache lines with streaming stores, and the columns before and after them with
  /// ordinary ones. An ordinary store must not touch a streamed line, or the line would be read
  /// from memory after all.
  void emitStreamedLines() {
    emitNarrowSteps(min(columnsToLine(), length));
    alignment = cacheLineBytes;
    emitSteps(piecesOf(cacheLineBytes / columnBytes()), length);
    alignment = 0;
    // The last, partial line is shared with another sweep and gets ordinary stores. A miss on it
    // would hold up all later stores, so the same line is prefetched two rows ahead.
    Place shared = Place::startOf(b, destination()) + done;
    if (!shared.position.empty())
      emitWhen(b, done < length, [&] {
        shared.position.back() = (Index(b, shared.position.back()) + 2).toValue(b);
        emitPrefetch(b, shared.buffer, shared.indices(b), CacheLevel::First);
      });
    emitNarrowSteps(length);
  }

  /// Cuts the last step into vectors. If the leftover columns would need several narrow vectors,
  /// they get one instead, which ends at the row's end and overlaps the one before.
  Pieces cutLastStep(int64_t columns) {
    int64_t width = std::min<int64_t>(lanes, llvm::bit_floor<uint64_t>(columns));
    int64_t odd = columns % width;
    if (llvm::popcount<uint64_t>(odd) < 2 || !mayOverlap())
      return piecesOf(columns);
    Pieces pieces = piecesOf(columns - odd);
    auto last = static_cast<int64_t>(llvm::bit_ceil<uint64_t>(odd));
    pieces.push_back({columns - last, last});
    return pieces;
  }

  /// Emits a loop of equal steps, and a last step that also takes the columns that fill no whole
  /// vector.
  void emitKnownLength(int64_t columns) {
    int64_t vectors = columns / lanes;
    int64_t most = analysis.hasInnerLoop() ? schedule.getStripRegisters() : unroll;
    int64_t count = std::max<int64_t>(llvm::divideCeilSigned(vectors, most), 1);
    int64_t each = analysis.hasInnerLoop() ? llvm::divideCeilSigned(vectors, count) : unroll;
    // Two vectors may be stored as one, which must be aligned if it streams.
    if (count > 1 && columnBytes() < analysis.widestBytes())
      each += each % 2;
    count = std::max<int64_t>(llvm::divideCeilSigned(vectors, std::max<int64_t>(each, 1)), 1);
    int64_t stepColumns = each * lanes;
    bool isEven = stepColumns > 0 && columns == count * stepColumns;
    int64_t looped = isEven ? columns : (count - 1) * stepColumns;
    if (looped > 0)
      emitLoop(0, looped, piecesOf(stepColumns));
    if (looped < columns)
      steps.emit(looped, cutLastStep(columns - looped), {}, alignment);
  }

  /// Uses the same sequence of falling vector widths whether or not the length is known at compile
  /// time, so that both give bit-identical results.
  Values reduceChunk(Index first) {
    bool rounds = sweep.getBody()->getOps<arith::MaximumFOp>().empty();
    int64_t vectors =
        std::max(reductionUnroll, rounds ? leastReductionBits / schedule.getVectorBits() : 0);
    int64_t each = std::clamp<int64_t>(vectors / llvm::bit_ceil(totals.size()), 2, reductionUnroll);
    SmallVector<int64_t> tail = tailWidths();
    Index count = (length % Totals::chunkColumns).is(0) ? Totals::chunkColumns
                                                        : min(length - first, Totals::chunkColumns);
    Index taken = 0;
    auto takeSteps = [&](int64_t width, ValueRange partials) {
      Index before = std::exchange(taken, count / width * width), begin = first + before;
      if (taken.sameAs(before))
        return Values(partials);
      return emitLoop(begin, first + taken, cutIntoPieces(width, lanes), partials);
    };
    auto emitWide = [&] {
      Values partials =
          takeSteps(each * lanes, totals.emitIdentities(b, cutIntoPieces(each * lanes, lanes)));
      for (int64_t width : {2 * lanes, lanes})
        partials = takeSteps(width, totals.emitFold(b, partials, width));
      return totals.emitFold(b, partials, tail.front());
    };
    Values partials = emitIf(b, count >= lanes, emitWide, [&] {
      return totals.emitIdentities(b, cutIntoPieces(tail.front(), lanes));
    });
    taken = count / lanes * lanes;
    for (int64_t width : tail)
      partials = takeSteps(width, totals.emitFold(b, partials, width));
    for (Value &partial : partials)
      partial = vector::ExtractOp::create(b, partial, 0);
    return partials;
  }

  const llvm::SmallSetVector<Value, 4> &kernelReads;
  Emitter b;
  linalg::GenericOp sweep;
  const LaneAnalysis &analysis;
  const Totals &totals;
  CpuScheduleAttr schedule;
  int64_t lanes;
  Index length;
  int64_t unroll;
  StepEmitter steps;
  Index done = 0;
  /// The alignment of streaming stores, or 0 while ordinary stores are emitted.
  int64_t alignment = 0;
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
  if (!schedule) {
    kernel.walk(compensateSums);
    return;
  }
  if (hasOneColumn(kernel))
    return kernel->setAttr(acrossRowsAttrName, UnitAttr::get(kernel.getContext()));
  Footprint footprint(kernel);
  kernel.walk([&](linalg::GenericOp sweep) {
    std::optional<LaneAnalysis> analysis = LaneAnalysis::run(sweep, {.stores = true, .gaps = true});
    std::optional<Totals> totals = Totals::of(sweep);
    if (!analysis || !totals)
      return logDeclined(sweep, "vectorize",
                         analysis ? "it reduces by something other than a sum or a maximum"
                                  : "its body has an op or an access with no vector form");
    SweepVectorizer(sweep, *analysis, *totals, schedule, footprint).run();
    sweep.erase();
  });
  // Integers give the same result in any order, so LLVM may vectorise their reductions.
  kernel.walk([&](scf::ForOp loop) {
    if (loop.getNumResults() == 1 && isa<IntegerType>(loop.getType(0)))
      kernel->setAttr(acrossRowsAttrName, UnitAttr::get(kernel.getContext()));
  });
  if (kernel.getPools())
    finishEachVectorInTurn(kernel);
}

struct CpuVectorizePass : impl::CpuVectorizePassBase<CpuVectorizePass> {
  void runOnOperation() override {
    llvm::for_each(getOperation().getOps<KernelOp>(), applySchedule);
  }
};

} // namespace
} // namespace sluice
