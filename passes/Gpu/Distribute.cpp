#include "Gpu/Barriers.h"
#include "Gpu/SweepDistributor.h"
#include "Passes.h"

#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;

namespace sluice {
#define GEN_PASS_DEF_GPUDISTRIBUTEPASS
#include "Passes.h.inc"

namespace {

/// Checks in a row are ordered by sweep, then by column. No row in memory has more columns.
constexpr int64_t positionsPerSweep = int64_t(1) << 44;

/// Other warps hide the latency, and `sluice-gpu-batch-loads` puts several rows in flight.
void dropPrefetches(KernelOp kernel) {
  kernel.walk([](memref::PrefetchOp op) { op.erase(); });
  IRRewriter rewriter(kernel.getContext());
  (void)runRegionDCE(rewriter, kernel.getRegion());
}

class KernelDistributor {
public:
  KernelDistributor(KernelOp kernel, GpuScheduleAttr schedule)
      : kernel(kernel), accesses(kernel),
        b(Emitter::atBlockBegin(kernel.getLoc(), kernel.getBody())), team(b, kernel),
        state{b, &team, accesses, schedule} {}

  LogicalResult run() {
    SetVector<Operation *> barriers = findBarriers(kernel, accesses);
    SmallVector<Operation *> ops, replaced;
    kernel.getRegion().walk<WalkOrder::PreOrder>([&](Operation *op) {
      ops.push_back(op);
      return isa<linalg::GenericOp>(op) ? WalkResult::skip() : WalkResult::advance();
    });
    for (Operation *op : ops) {
      b.setInsertionPoint(op);
      b.setLoc(op->getLoc());
      if (barriers.contains(op))
        team.emitBarrier();
      if (spanLoop && accesses.findSpanLoop(op) != spanLoop->loop)
        leaveSpanLoop();
      if (scf::ForOp loop = accesses.findSpanLoop(op); loop == op) {
        enterSpanLoop(loop);
      } else if (auto sweep = dyn_cast<linalg::GenericOp>(op)) {
        if (failed(distribute(sweep)))
          return failure();
        replaced.push_back(op);
      } else if (isa<RequireOp>(op)) {
        placeChecks(op, position);
      } else if (auto store = dyn_cast<memref::StoreOp>(op)) {
        leaveToFirstMember(store);
      } else if (auto load = dyn_cast<memref::LoadOp>(op)) {
        if (Value view = accesses.findForwardedView(load)) {
          load.replaceAllUsesWith(team.emitFromFirst(state.held.at(view).firstElement));
          replaced.push_back(op);
        }
      }
    }
    for (Operation *op : replaced)
      op->erase();
    return success();
  }

private:
  void placeChecks(Operation *root, Index where) {
    root->walk([&](RequireOp check) { check.getPositionMutable().assign(where.toValue(b)); });
  }

  /// The longest span, if all lengths are known before the loop.
  std::optional<Index> findSpanLength(scf::ForOp loop) {
    std::optional<Index> longest = 1;
    loop.walk([&](linalg::GenericOp sweep) {
      auto view = sweep.getOutputs().front().getDefiningOp<memref::SubViewOp>();
      OpFoldResult length = view ? view.getMixedSizes().back() : nullptr;
      bool isKnown = length && (getConstantIntValue(length) ||
                                loop.isDefinedOutsideOfLoop(cast<Value>(length)));
      longest = longest && isKnown ? std::optional(max(*longest, Index(b, length))) : std::nullopt;
    });
    return longest;
  }

  /// Splits the team into parts that fit a span, and deals the steps out to them.
  void enterSpanLoop(scf::ForOp loop) {
    int64_t lanes = state.schedule.getLanes(), vectors = state.schedule.getVectors();
    Index length = findSpanLength(loop).value_or(warpThreads * lanes * vectors);
    Index size = emitTeamSize(b, length, lanes, vectors, sizeLimit);
    Team part = team.emitPart(min(size, team.size()));
    Index begin(b, loop.getLowerBound());
    loop.setLowerBound((begin + part.divideBySize(team.member())).toValue(b));
    loop.setStep(part.divideBySize(team.size()).toValue(b));
    spanLoop.emplace(SpanLoop{loop, part, position});
    state.team = &spanLoop->part;
    b.setInsertionPointToStart(loop.getBody());
    position = position + (Index(b, loop.getInductionVar()) - begin) * length;
  }

  void leaveSpanLoop() {
    position = spanLoop->firstPosition + positionsPerSweep;
    state.team = &team;
    spanLoop.reset();
  }

  void leaveToFirstMember(memref::StoreOp store) {
    bool isOwnTotal = !accesses.byBuffer().contains(rootOf(store.getMemRef()));
    if (!isOwnTotal)
      guardWith(b, equal(state.team->member(), 0), store);
  }

  LogicalResult distribute(linalg::GenericOp sweep) {
    std::optional<LaneAnalysis> analysis = LaneAnalysis::run(sweep);
    std::optional<Totals> totals = Totals::of(sweep);
    if (!totals || (!analysis && !totals->empty()) || sweep.getNumLoops() != 1)
      return sweep.emitOpError("is not a sweep that a GPU can share out");
    if (analysis) {
      placeChecks(sweep, position);
      SweepDistributor(state, sweep, *analysis, *totals).run();
    } else {
      distributeByColumns(sweep);
    }
    if (!spanLoop)
      position = position + positionsPerSweep;
    return success();
  }

  /// For a sweep whose reads are scattered, or whose columns branch differently.
  void distributeByColumns(linalg::GenericOp sweep) {
    Index length(b, lengthOf(b, sweep));
    emitFor(b, state.team->member(), length, state.team->size(), {}, [&](Index column, ValueRange) {
      Value at = column.toValue(b);
      sweep.walk([&](linalg::IndexOp index) {
        index.replaceAllUsesWith(at);
        index.erase();
      });
      placeChecks(sweep, position + column);
      IRMapping mapping;
      for (auto [view, argument] : llvm::zip(sweep.getOperands(), sweep.getBody()->getArguments()))
        if (!argument.use_empty())
          mapping.map(argument, memref::LoadOp::create(b, view, at));
      for (Operation &op : sweep.getBody()->without_terminator())
        b.clone(op, mapping);
      for (auto [view, result] :
           llvm::zip(sweep.getOutputs(), sweep.getBody()->getTerminator()->getOperands()))
        memref::StoreOp::create(b, mapping.lookupOrDefault(result), view, at);
      return Values();
    });
  }

  struct SpanLoop {
    scf::ForOp loop;
    Team part;
    Index firstPosition;
  };

  KernelOp kernel;
  Accesses accesses;
  Emitter b;
  Team team;
  TeamState state;
  std::optional<SpanLoop> spanLoop;
  Index position = 0;
};

struct GpuDistributePass : impl::GpuDistributePassBase<GpuDistributePass> {
  void runOnOperation() override {
    for (auto kernel : getOperation().getOps<KernelOp>()) {
      auto schedule = dyn_cast_if_present<GpuScheduleAttr>(kernel.getScheduleAttr());
      if (!schedule || kernel.getThreads().size() != 2) {
        kernel.emitOpError("has no GPU schedule; run sluice-gpu-schedule first");
        return signalPassFailure();
      }
      dropPrefetches(kernel);
      if (failed(KernelDistributor(kernel, schedule).run()))
        return signalPassFailure();
    }
  }
};

} // namespace
} // namespace sluice
