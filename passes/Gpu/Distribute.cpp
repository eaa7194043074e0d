#include "Gpu/Barriers.h"
#include "Gpu/SweepDistributor.h"
#include "Gpu/WarpTallies.h"
#include "Passes.h"
#include "Rows/BlockTiles.h"
#include "Rows/Tallies.h"

#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;

namespace sluice {
#define GEN_PASS_DEF_GPUDISTRIBUTEPASS
#include "Passes.h.inc"

namespace {

/// A GPU needs no prefetches: other warps hide the latency, and `sluice-gpu-batch-loads` puts
/// several rows in flight.
void dropPrefetches(KernelOp kernel) {
  kernel.walk([](memref::PrefetchOp op) { op.erase(); });
  IRRewriter rewriter(kernel.getContext());
  (void)runRegionDCE(rewriter, kernel.getRegion());
}

bool hasChecks(Operation *op) {
  return op->walk([](RequireOp) { return WalkResult::interrupt(); }).wasInterrupted();
}

/// False if a buffer is picked as the kernel runs, so that the schedule cannot know its width.
bool hasBoundedSweeps(KernelOp kernel) {
  auto isPicked = [&](linalg::GenericOp sweep) {
    Region *home = rootOf(sweep.getOutputs().front()).getParentRegion();
    return kernel.getRegion().isAncestor(home) ? WalkResult::interrupt() : WalkResult::advance();
  };
  return !kernel.walk(isPicked).wasInterrupted();
}

class KernelDistributor {
public:
  KernelDistributor(KernelOp kernel, GpuScheduleAttr schedule)
      : kernel(kernel), accesses(kernel),
        b(Emitter::atBlockBegin(kernel.getLoc(), kernel.getBody())), team(b, kernel),
        state{b, &team, accesses, schedule,
              !schedule.getCooperative() && !kernel.getSerial() && hasBoundedSweeps(kernel)} {}

  LogicalResult run() {
    SetVector<Operation *> barriers = findBarriers(kernel, accesses);
    SmallVector<Operation *> ops, replaced;
    kernel.getRegion().walk<WalkOrder::PreOrder>([&](Operation *op) {
      ops.push_back(op);
      return isa<linalg::GenericOp>(op) ? WalkResult::skip() : WalkResult::advance();
    });
    if (llvm::any_of(ops, hasChecks)) {
      columnsPassed = memref::AllocaOp::create(b, MemRefType::get({}, b.getIndexType()));
      memref::StoreOp::create(b, Index(0).toValue(b), columnsPassed, ValueRange());
    }
    for (Operation *op : ops) {
      b.setInsertionPoint(op);
      b.setLoc(op->getLoc());
      if (barriers.contains(op))
        team.emitBarrier();
      scf::ForOp spanLoop = accesses.findSpanLoop(op);
      if (spanLoop == op)
        splitTeam(spanLoop);
      state.team = spanLoop ? &*part : &team;
      if (auto sweep = dyn_cast<linalg::GenericOp>(op)) {
        if (failed(distribute(sweep)))
          return failure();
        replaced.push_back(op);
      } else if (isa<RequireOp>(op)) {
        placeChecks(op, takePositions(op, 1));
      } else if (auto store = dyn_cast<memref::StoreOp>(op)) {
        leaveToFirstMember(store);
      } else if (isa<CountBadIdsOp>(op)) {
        guardWith(b, equal(state.team->member(), 0), op);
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
  /// Each check has a position in its row, and the failure at the lowest one is reported. Positions
  /// count the columns that the team has passed. This reserves `count` of them for the checks in
  /// `op`, and returns the first.
  Index takePositions(Operation *op, Index count) {
    if (!hasChecks(op))
      return 0;
    // Not every block makes the checks before the rows, so those must not move the counter.
    if (!kernel.getOps<scf::ForallOp>().empty() && !op->getParentOfType<scf::ForallOp>())
      return checksBeforeRows++;
    if (scf::ForOp loop = accesses.findSpanLoop(op); loop && loop != op)
      return spanPosition;
    Index first(b, memref::LoadOp::create(b, columnsPassed, ValueRange()).getResult());
    memref::StoreOp::create(b, (first + count).toValue(b), columnsPassed, ValueRange());
    return first;
  }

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
  void splitTeam(scf::ForOp loop) {
    int64_t lanes = state.schedule.getLanes(), vectors = state.schedule.getVectors();
    Index length = findSpanLength(loop).value_or(warpThreads * lanes * vectors);
    if (auto columns = loop->getAttrOfType<IntegerAttr>(apartAttrName);
        columns && accesses.isInBlocks) {
      length = columns.getInt();
      loop.walk([&](linalg::GenericOp sweep) { lanes = LaneAnalysis::run(sweep) ? lanes : 1; });
    }
    Index size = emitTeamSize(b, length, lanes, vectors, sizeLimit);
    part.emplace(team.emitPart(min(size, team.size())));
    Index begin(b, loop.getLowerBound()), end(b, loop.getUpperBound());
    Index first = takePositions(loop, max(end - begin, 0) * length);
    loop.setLowerBound((begin + part->divideBySize(team.member())).toValue(b));
    loop.setStep(part->divideBySize(team.size()).toValue(b));
    b.setInsertionPointToStart(loop.getBody());
    spanPosition = first + (Index(b, loop.getInductionVar()) - begin) * length;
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
    Index position = takePositions(sweep, {b, lengthOf(b, sweep)});
    if (analysis) {
      placeChecks(sweep, position);
      SweepDistributor(state, sweep, *analysis, *totals).run();
    } else {
      distributeByColumns(sweep, position);
    }
    return success();
  }

  /// For a sweep whose reads are scattered, or whose columns branch differently.
  void distributeByColumns(linalg::GenericOp sweep, Index position) {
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

  KernelOp kernel;
  Accesses accesses;
  Emitter b;
  Team team;
  TeamState state;
  /// Each thread's own counter for `takePositions`. Null if the kernel has no check.
  Value columnsPassed;
  int64_t checksBeforeRows = 0;
  /// Within a span loop: this thread's part of the team, and the position of its step.
  std::optional<Team> part;
  Index spanPosition;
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
      if (hasTallies(kernel))
        distributeTallies(kernel);
      else if (failed(KernelDistributor(kernel, schedule).run()))
        return signalPassFailure();
    }
  }
};

} // namespace
} // namespace sluice
