// Every tuned number of the GPU target that may differ between kernels is chosen here.
#include "Gpu/Accesses.h"
#include "Gpu/Slices.h"
#include "Gpu/Team.h"
#include "Passes.h"
#include "Rows/Sweep.h"
#include "Rows/Tallies.h"

#include <numeric>

using namespace mlir;

namespace sluice {
#define GEN_PASS_DEF_GPUSCHEDULEPASS
#include "Passes.h.inc"

namespace {

/// The most vectors and columns that a thread takes in one step: enough bytes in flight to cover
/// the latency of memory at half occupancy.
constexpr int64_t streamVectors = 4, streamColumns = 16;
/// A gather gets its bytes in flight from several rows, so a thread takes little of each.
constexpr int64_t gatherVectors = 1, gatherInFlight = 8;
/// What a thread takes of a packed row.
constexpr int64_t codeBytes = 8;
/// The default register limit, which lets a thread use them all. Left to itself, ptxas spills to
/// fit more blocks, and no longer keeps loads in flight together.
constexpr int64_t allRegisters = 256;
/// With these, half of a multiprocessor's threads are resident. They suffice for a kernel whose
/// sweeps have at most so many float ops, inputs and totals, and whose threads hold at most so many
/// columns.
constexpr int64_t fewRegisters = 64;
constexpr int64_t maxLightOps = 16, maxLightInputs = 3, maxLightTotals = 2, maxLightColumns = 32;
constexpr int64_t defaultBlockThreads = 128;
/// For the sums of a tile, and where registers are short: a packed row needs them for its scale
/// too, and a team that is sized at launch may be the largest block.
constexpr int64_t fewerInFlight = 4;
/// The threads of a block that works on tiles.
constexpr int64_t tileThreads = 256;
/// The most totals that a reduction may have and still get the largest block. With more, a row of
/// `?` width spills registers there.
constexpr int64_t maxSimpleTotals = 3;

/// What the sweeps of a kernel are like.
class Profile {
public:
  Profile(Emitter &b, KernelOp kernel) : accesses(kernel), b(b), kernel(kernel) {
    kernel.walk([&](linalg::GenericOp sweep) { add(sweep); });
    kernel.walk([&](Operation *op) {
      isHeavy |=
          isa<PickBufferOp>(op) || llvm::any_of(op->getResultTypes(), llvm::IsaPred<Float64Type>);
    });
    kernel.walk([&](memref::StoreOp store) {
      if (accesses.findSpanLoop(store))
        mappedWidth = max(mappedWidth, widthAtLaunch(store.getMemRef()));
    });
  }

  // These three decide the order of a sum. In a kernel with a reduction they must not depend on
  // code that a static size could fold away, so that static and `?` shapes give identical bits.
  Index width() const { return reduces ? reducedWidth : mappedWidth; }
  bool hasHeavyColumns() {
    return accesses.isInBlocks ? true : reduces ? kernel.getPools() : gathers || hasPlainLoops;
  }

  bool readsPackedRows() const { return packedLanes > 0; }

  int64_t lanes() const {
    if (reduces)
      return accessBytes / widestReduced;
    if (accesses.isInBlocks)
      return accessBytes / std::max(widestRead, widestWritten);
    if (hasPlainLoops)
      return 1;
    // Results are written in whole accesses, and nothing is read in more than two.
    int64_t most = std::min(accessBytes / widestWritten, 2 * accessBytes / widestRead);
    most = std::max(most, packedLanes);
    // If the width is no multiple of `most`, a table's rows are aligned only for narrower vectors.
    return gathers ? std::gcd(most, width().constant().value_or(most)) : most;
  }

  /// The largest block halves each thread's registers. Only a reduction gains enough to be worth
  /// that, and only a simple one fits into them.
  bool suitsLargestBlock() const {
    return reduces && totals <= maxSimpleTotals && !hasLongArithmetic;
  }

  /// True for a reduction or a gather that fits into `fewRegisters`. Other kernels that would fit
  /// take no more anyway.
  bool isLight(Index team, int64_t lanes, int64_t stepVectors) const {
    if ((!reduces && !gathers) || accesses.isInBlocks || hasPlainLoops || isHeavy)
      return false;
    // A team that is sized at launch needs an address for each vector in flight.
    if (!team.constant() || !width().constant())
      return !gathers && stepVectors == 1 && sharedRows.size() <= 1;
    int64_t columns = *width().constant() / *team.constant();
    // Of a longer row, only one step is held.
    if (columns > maxLightColumns)
      columns = stepVectors * lanes;
    return (width() % lanes).is(0) &&
           std::max(std::ssize(sharedRows), mostJoinedRows) * columns <= maxLightColumns;
  }

  const Accesses accesses;

private:
  void add(linalg::GenericOp sweep) {
    std::optional<LaneAnalysis> analysis = LaneAnalysis::run(sweep);
    hasPlainLoops |= !analysis;
    bool isGather = analysis && analysis->hasInnerLoop();
    isHeavy |= gathers && isGather;
    gathers |= isGather;
    bool isReduction = sweep.getNumReductionLoops() > 0;
    reduces |= isReduction;
    // Totals that share a sweep are all alive at once, beside each row that it reads.
    if (isReduction && !sweep->hasAttr(seldomAttrName))
      totals += sweep.getNumDpsInits() *
                std::ssize(SetVector<Value>(llvm::from_range, sweep.getInputs()));
    sweep.walk([&](Operation *op) {
      if (isa<LoadNibbleOp>(op) || isTrailerLoad(op))
        packedLanes = std::max(packedLanes, codeBytes * (isa<LoadNibbleOp>(op) ? 2 : 1));
      hasLongArithmetic |= isa<math::PowFOp>(op) || (isa<math::ExpOp, arith::DivFOp>(op) &&
                                                     op->getResult(0).getType().isF64());
    });
    weigh(sweep);
    Index &widest = isReduction ? reducedWidth : mappedWidth;
    Value view = isReduction ? sweep->getOperand(0) : sweep.getOutputs().front();
    Index length = accesses.findSpanLoop(sweep) ? widthAtLaunch(view) : lengthAtLaunch(view);
    widest = widest.is(0) ? length : max(widest, length);

    for (OpOperand &operand : sweep->getOpOperands()) {
      if (rankOf(operand.get()) == 0)
        continue;
      int64_t &bytes = isReduction                 ? widestReduced
                       : sweep.isDpsInit(&operand) ? widestWritten
                                                   : widestRead;
      bytes = std::max(bytes, elementBytes(elementTypeOf(operand.get())));
    }
  }

  void weigh(linalg::GenericOp sweep) {
    int64_t ops = 0;
    sweep.getBody()->walk([&](Operation *op) {
      ops += llvm::any_of(op->getResultTypes(), llvm::IsaPred<FloatType>) ? 1 : 0;
      isHeavy |= isa<math::MathDialect>(op->getDialect()) && !isa<math::FmaOp>(op);
    });
    isHeavy |= ops > maxLightOps || sweep.getNumDpsInputs() > maxLightInputs ||
               sweep.getNumDpsInits() > maxLightTotals;
    for (Value view : sweep.getOperands())
      if (rankOf(view) > 0 && accesses.isWalkedByOthers(view, sweep))
        sharedRows.insert(view);
    if (sharedRows.contains(sweep.getOutputs().front()))
      mostJoinedRows = std::max(mostJoinedRows, sweep.getNumDpsInputs());
  }

  bool isKnownAtLaunch(OpFoldResult size) {
    return getConstantIntValue(size) ||
           !kernel.getRegion().isAncestor(cast<Value>(size).getParentRegion());
  }

  /// The length of a view, or of its buffer's rows if that differs from row to row.
  Index lengthAtLaunch(Value view) {
    if (auto part = view.getDefiningOp<memref::SubViewOp>();
        part && isKnownAtLaunch(part.getMixedSizes().back()))
      return {b, part.getMixedSizes().back()};
    return widthAtLaunch(view);
  }

  Index widthAtLaunch(Value view) {
    Value root = rootOf(view);
    if (rankOf(root) == 0)
      return 1;
    int64_t width = cast<MemRefType>(root.getType()).getShape().back();
    if (ShapedType::isStatic(width))
      return width;
    if (auto scratch = root.getDefiningOp<memref::AllocaOp>())
      return {b, scratch.getDynamicSizes().back()};
    return isKnownAtLaunch(root)
               ? Index(b, memref::getMixedSize(b, b.getLoc(), root, rankOf(root) - 1))
               : 0;
  }

  Emitter &b;
  KernelOp kernel;
  Index reducedWidth = 0, mappedWidth = 0;
  int64_t widestReduced = 1, widestWritten = 1, widestRead = 1;
  int64_t totals = 0, packedLanes = 0;
  bool reduces = false, gathers = false, hasPlainLoops = false, hasLongArithmetic = false;
  bool isHeavy = false;
  /// The views that several sweeps walk, and that threads therefore hold.
  SetVector<Value> sharedRows;
  /// The most rows that one of those is computed from.
  int64_t mostJoinedRows = 0;
};

struct GpuSchedulePass : impl::GpuSchedulePassBase<GpuSchedulePass> {
  using Base::Base;

  void runOnOperation() override {
    if (block != 0 &&
        (block < warpThreads || block > maxBlockThreads || !llvm::isPowerOf2_64(block))) {
      emitError(getOperation().getLoc(), "expects block to be a power of two in [")
          << warpThreads << ", " << maxBlockThreads << "], but got " << block.getValue();
      return signalPassFailure();
    }
    auto refuseTiles = [](MultiplyBlockOp op) {
      return WalkResult(
          op.emitOpError("is for a CPU; give sluice-linalg-pipeline the option 'gpu'"));
    };
    if (getOperation().walk(refuseTiles).wasInterrupted())
      return signalPassFailure();
    for (auto kernel : getOperation().getOps<KernelOp>())
      if (!kernel.getSchedule() && failed(schedule(kernel)))
        return signalPassFailure();
  }

  LogicalResult schedule(KernelOp kernel) {
    Emitter b(kernel.getLoc(), kernel);
    Profile profile(b, kernel);
    auto orDefault = [](int64_t given, int64_t chosen) { return given ? given : chosen; };
    int64_t vectorLanes = std::min(orDefault(lanes, accessBytes), profile.lanes());
    int64_t stepVectors = orDefault(
        vectors, profile.hasHeavyColumns() ? gatherVectors
                                           : std::min(streamVectors, streamColumns / vectorLanes));

    bool cooperates = profile.accesses.needsCooperation();
    int64_t largest = profile.suitsLargestBlock() ? maxBlockThreads : maxBlockThreads / 2;
    Index team = kernel.getSerial() ? (hasTallies(kernel) ? warpThreads : 1)
                                    : emitTeamSize(b, profile.width(), vectorLanes, stepVectors,
                                                   cooperates ? largest : sizeLimit);

    int64_t ordinary = orDefault(block, defaultBlockThreads);
    // A kernel without a loop has one row, and so one team.
    Index threads = kernel.getOps<scf::ForallOp>().empty() ? min(team, ordinary) : ordinary;
    if (kernel.getInBlocks())
      team = tileThreads;
    if (cooperates)
      threads = select(team > warpThreads, team, threads);

    bool isLight = !kernel.getSerial() && profile.isLight(team, vectorLanes, stepVectors);
    bool isCramped = profile.readsPackedRows() || (cooperates && !team.constant());
    int64_t rowsInFlight = kernel.getInBlocks() || isCramped ? fewerInFlight : gatherInFlight;

    auto schedule = GpuScheduleAttr::getChecked(
        [&] { return emitError(kernel.getLoc()); }, &getContext(), vectorLanes, stepVectors,
        orDefault(inFlight, rowsInFlight), cooperates,
        threads.constant().value_or(cooperates ? std::max(largest, ordinary) : ordinary),
        registers < 0 ? 0 : orDefault(registers, isLight ? fewRegisters : allRegisters));
    if (!schedule)
      return failure();
    kernel.getThreadsMutable().assign(toValues(b, {team, threads}));
    kernel.setScheduleAttr(schedule);
    return success();
  }
};

} // namespace
} // namespace sluice
