#include "Cpu/Buffers.h"
#include "Passes.h"
#include "Rows/Sweep.h"

#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/IR/Dominance.h"

using namespace mlir;

namespace sluice {
#define GEN_PASS_DEF_CPUPREFETCHROWSPASS
#include "Passes.h.inc"

namespace {

/// A longer row would push the one in use out of the second-level cache.
constexpr int64_t maxPrefetchedColumns = 32 << 10;

/// The hardware also prefetches an argument that is read in order. So the prefetch distance for its
/// rows is that of a gather divided by this.
constexpr int64_t argumentNearness = 4;

/// A longer row would crowd the first-level cache, and is fetched into the second.
constexpr int64_t maxNearBytes = 4096;

/// A row to fetch: the buffer, and the position of the row in it.
struct Stream {
  Value buffer;
  Values position;
  CacheLevel level;
};

/// Removes the prefetches that a table lookup put into `sweep` and adds them to `streams`, so that
/// they can be issued from later sweeps.
void takeLookups(linalg::GenericOp sweep, function_ref<bool(Value)> isAvailable,
                 SmallVectorImpl<Stream> &streams) {
  for (auto prefetch : llvm::make_early_inc_range(sweep.getOps<memref::PrefetchOp>())) {
    ValueRange position = prefetch.getIndices().drop_back();
    if (!prefetch.getIndices().back().getDefiningOp<linalg::IndexOp>() ||
        !llvm::all_of(position, isAvailable))
      continue;
    streams.push_back({prefetch.getMemref(), position, CacheLevel(prefetch.getLocalityHint())});
    prefetch.erase();
  }
}

/// For each argument that the sweep reads at the loop's current row, adds a row further ahead to
/// `streams`.
void addArguments(Emitter &b, linalg::GenericOp sweep, Value row,
                  function_ref<bool(Value)> isAvailable, SmallVectorImpl<Stream> &streams) {
  for (Value input : sweep.getInputs()) {
    auto view = input.getDefiningOp<memref::SubViewOp>();
    if (!view || !isa<BlockArgument>(view.getSource()) || rankOf(view.getSource()) < 2)
      continue;
    SmallVector<OpFoldResult> offsets = view.getMixedOffsets();
    if (!isZeroInteger(offsets.pop_back_val()) || offsets.back() != OpFoldResult(row))
      continue;
    if (!llvm::all_of(offsets, [&](OpFoldResult each) {
          return isa<Attribute>(each) || isAvailable(cast<Value>(each));
        }))
      continue;
    Index bytes = emitExtents(b, view.getSource()).back() * elementBytes(elementTypeOf(view));
    Values position = getValueOrCreateConstantIndexOp(b, b.getLoc(), offsets);
    position.back() = arith::AddIOp::create(
        b, row, LookaheadOp::create(b, (bytes * argumentNearness).toValue(b)));
    auto isSame = [&](const Stream &other) { return other.buffer == view.getSource(); };
    if (llvm::none_of(streams, isSame))
      streams.push_back({view.getSource(), position,
                         (bytes > maxNearBytes).is(true) ? CacheLevel::Second : CacheLevel::First});
  }
}

void prefetchRows(scf::ForallOp loop, DominanceInfo &dominance) {
  SmallVector<linalg::GenericOp> sweeps;
  loop.walk([&](linalg::GenericOp sweep) {
    if (!sweep->hasAttr(seldomAttrName))
      sweeps.push_back(sweep);
  });
  // Only a reduction makes a kernel come back to a row that it has read.
  if (sweeps.size() < 2 ||
      (sweeps[0].getNumReductionLoops() + sweeps[1].getNumReductionLoops()) == 0 ||
      sweeps[0].getStaticLoopRanges().front() > maxPrefetchedColumns)
    return;
  linalg::GenericOp reader = sweeps[0], next = sweeps[1];
  auto isAvailable = [&](Value value) { return dominance.properlyDominates(value, next); };

  Emitter b(reader.getLoc(), reader);
  SmallVector<Stream> streams;
  takeLookups(reader, isAvailable, streams);
  size_t numLookups = streams.size();
  b.setInsertionPointToStart(loop.getBody());
  auto isPosition = [&](Value value) {
    return dominance.properlyDominates(value, &*b.getInsertionPoint());
  };
  for (linalg::GenericOp sweep : sweeps)
    addArguments(b, sweep, loop.getInductionVars().back(), isPosition, streams);
  // Many cache misses at once stall the core, so the lookups' prefetches are spread over the later
  // sweeps.
  for (auto [number, stream] : llvm::enumerate(streams)) {
    linalg::GenericOp host = sweeps[1 + (number < numLookups ? number % (sweeps.size() - 1) : 0)];
    if (!llvm::all_of(stream.position,
                      [&](Value value) { return dominance.properlyDominates(value, host); }))
      continue;
    b.setInsertionPointToStart(host.getBody());
    stream.position.push_back(linalg::IndexOp::create(b, 0));
    emitPrefetch(b, stream.buffer, stream.position, stream.level);
  }
}

void chooseGatherCache(KernelOp kernel) {
  auto schedule = dyn_cast_if_present<CpuScheduleAttr>(kernel.getScheduleAttr());
  if (schedule && schedule.getGatherCache() == 1)
    kernel.walk([](memref::PrefetchOp op) {
      op.setLocalityHint(static_cast<uint32_t>(CacheLevel::First));
    });
}

struct CpuPrefetchRowsPass : impl::CpuPrefetchRowsPassBase<CpuPrefetchRowsPass> {
  void runOnOperation() override {
    DominanceInfo dominance;
    for (auto kernel : getOperation().getOps<KernelOp>()) {
      chooseGatherCache(kernel);
      for (auto loop : kernel.getOps<scf::ForallOp>())
        prefetchRows(loop, dominance);
    }
  }
};

} // namespace
} // namespace sluice
