#include "Gpu/DeviceModule.h"
#include "Gpu/Kernels.h"
#include "Gpu/Team.h"
#include "Passes.h"
#include "Rows/Sweep.h"
#include "Llvm/Plan.h"

using namespace mlir;

namespace sluice {
#define GEN_PASS_DEF_GPUOUTLINEPASS
#include "Passes.h.inc"

namespace {

/// The shared memory that leaves room for several blocks on a multiprocessor. Tiles may take all
/// that a block can have on every GPU.
constexpr int64_t usualSharedBytes = 48 << 10;
/// If scratch may be in the workspace, the grid is no larger than it takes to fill a card.
constexpr int64_t maxScratchBlocks = 2048, maxScratchBytes = 256 << 20;

class KernelOutliner {
public:
  KernelOutliner(PlanBuilder &plan, DeviceModule &device, KernelOp kernel,
                 LLVM::LLVMFuncOp function)
      : plan(plan), device(device), b(plan.emitter()), kernel(kernel), function(function),
        members(b, kernel.getThreads()[0]), blockThreads(b, kernel.getThreads()[1]) {}

  void run() {
    b.setLoc(kernel.getLoc());
    forbidUnrolling(/*everywhere=*/!members.constant());
    kernel.walk([&](CountBadIdsOp op) {
      b.setInsertionPoint(op);
      record().add(gpu_kernel::BadIds, {b, op.getCount()}, gpu_kernel::deviceScope);
      op.erase();
    });
    b.setInsertionPointToStart(kernel.getBody());
    Team team(b, kernel);
    Index number = team.emitNumber(), count = team.emitCount();
    Index scratchBytes = placeScratch(number);

    Index rows = 1, leastBlocks = 1;
    if (auto loops = kernel.getOps<scf::ForallOp>(); !loops.empty()) {
      leastBlocks = hasChecksBefore(*loops.begin()) ? 1 : 0;
      rows = takeRows(*loops.begin(), number, scratchBytes.is(0) ? Index() : count);
    } else {
      placeChecks(kernel, 0);
    }

    b.setInsertionPoint(kernel);
    Index teamsInBlock = max(blockThreads / members, 1);
    Index blocks = (saturatingProduct({rows, members}) + (blockThreads - 1)) / blockThreads;
    Index blockScratch = saturatingProduct({scratchBytes, teamsInBlock});
    if (!blockScratch.is(0)) {
      Index most = clamp(maxScratchBytes / max(blockScratch, 1), 1, maxScratchBlocks);
      blocks = select(hasOpenScratch, min(blocks, most), blocks);
    }
    plan.moveKernelInto(kernel, function,
                        {max(blocks, leastBlocks), Index(b, kernel.getBytes()),
                         saturatingProduct({blocks, blockScratch}), blockThreads, sharedBytes});
  }

private:
  /// Where a team's scratch of `bytes` starts, in the one memory or the other.
  struct Home {
    memref::AllocaOp scratch;
    Condition isShared;
    Index bytes, teams, inShared, inWorkspace;
  };

  Words record() { return {b, function.getArgument(gpu_kernel::ErrorRecord)}; }

  /// Then the kernel must run even if it has no rows.
  bool hasChecksBefore(scf::ForallOp loop) {
    return kernel
        .walk([&](RequireOp check) {
          return loop->isAncestor(check) ? WalkResult::advance() : WalkResult::interrupt();
        })
        .wasInterrupted();
  }

  /// Unrolling costs registers, so it is turned off for loops that seldom run. It is off
  /// `everywhere` if the team is sized at launch, since those loops already handle several vectors
  /// at a time.
  void forbidUnrolling(bool everywhere) {
    MLIRContext *context = b.getContext();
    auto never = LLVM::LoopUnrollAttr::get(context, b.getBoolAttr(true), {}, {}, {}, {}, {}, {});
    auto annotation = LLVM::LoopAnnotationAttr::get(context, {}, {}, {}, never, {}, {}, {}, {}, {},
                                                    {}, {}, {}, {}, {}, {});
    kernel.walk([&](scf::ForOp loop) {
      if (everywhere || loop->hasAttr(seldomAttrName))
        loop->setAttr("loop_annotation", annotation);
    });
  }

  /// Makes each check's position the pair (row, position in the row).
  void placeChecks(Operation *root, Index row) {
    root->walk([&](RequireOp check) {
      OpBuilder::InsertionGuard guard(b);
      b.setInsertionPoint(check);
      Index inRow = check.getPosition().empty() ? 0 : Index(b, check.getPosition().back());
      check.getPositionMutable().assign(toValues(b, {row, inRow}));
    });
  }

  /// Returns the bytes of workspace that one team needs.
  Index placeScratch(Index teamNumber) {
    SmallVector<memref::AllocaOp> all;
    kernel.walk([&](memref::AllocaOp scratch) { all.push_back(scratch); });
    // What must be in shared memory comes first.
    llvm::partition(all, [](memref::AllocaOp each) { return !!each.getType().getMemorySpace(); });
    int64_t limit = kernel.getInBlocks() ? gpu_kernel::maxSharedBytes : usualSharedBytes;
    Index workspaceBytes = 0;
    SmallVector<Home> homes;
    for (memref::AllocaOp scratch : all) {
      MemRefType type = scratch.getType();
      if (type.getRank() == 0) {
        scratch->moveBefore(&kernel.getBody()->front());
        continue;
      }
      b.setInsertionPoint(kernel);
      Index bytes =
          paddedBytes(extentsOf(b, type, scratch.getDynamicSizes()), type.getElementType());
      bool isOfBlock = static_cast<bool>(type.getMemorySpace());
      Index teams = isOfBlock ? 1 : blockThreads / members;
      Index ofBlock = saturatingProduct({bytes, teams});
      Condition fits = isOfBlock ? true : ofBlock <= limit - sharedBytes;
      // The choice at launch would cost registers.
      if (scratch->hasAttr(seldomAttrName))
        fits = false;
      if (!fits.is(true))
        hasOpenScratch = hasOpenScratch | (bytes > 0);
      Index inShared = std::exchange(sharedBytes, sharedBytes + select(fits, ofBlock, 0));
      Index inWorkspace =
          std::exchange(workspaceBytes, saturatingSum({workspaceBytes, select(fits, 0, bytes)}));
      homes.push_back({scratch, fits, bytes, teams, inShared, inWorkspace});
    }
    for (const Home &home : homes) {
      b.setInsertionPoint(home.scratch);
      Value shared = emitByteOffset(
          b, device.emitShared(b), home.inShared + lowBits(b, teamNumber, home.teams) * home.bytes);
      Value global = emitByteOffset(b, function.getArgument(gpu_kernel::Scratch),
                                    teamNumber * workspaceBytes + home.inWorkspace);
      replaceScratch(home.scratch,
                     b.createOrFold<arith::SelectOp>(home.isShared.toValue(b), shared, global));
    }
    return workspaceBytes;
  }

  void replaceScratch(memref::AllocaOp scratch, Value address) {
    MemRefType type = MemRefType::Builder(scratch.getType()).setMemorySpace(nullptr);
    Indices extents = extentsOf(b, type, scratch.getDynamicSizes());
    scratch.replaceAllUsesWith(emitBuffer(b, type, address, denseStrides(extents), extents));
    scratch.erase();
  }

  /// Runs the checks that come before the rows in block 0 only, so that the others need not wait.
  /// This applies only to checks inside a branch or a loop: the rows may rely on a top-level check,
  /// so every block runs those.
  void confinePrologue(scf::ForallOp loop) {
    for (Operation &op : llvm::make_early_inc_range(
             llvm::make_range(kernel.getBody()->begin(), loop->getIterator()))) {
      if (!isa<scf::IfOp, scf::ForOp>(op) || op.getNumResults() > 0)
        continue;
      b.setInsertionPoint(&op);
      guardWith(b, equal(emitBlockNumber(b), 0), &op);
    }
  }

  /// As `delinearize`. A GPU has no instruction to divide, so the plan works out reciprocals.
  Indices findPosition(Index row, ArrayRef<Index> extents) {
    Indices position(extents.size());
    for (size_t axis = extents.size() - 1; axis > 0; --axis) {
      Index quotient = extents[axis].constant() ? row / extents[axis] : divide(row, extents[axis]);
      position[axis] = row - quotient * extents[axis];
      row = quotient;
    }
    position[0] = row;
    return position;
  }

  /// The product with `(2^64 - 1) / divisor` gives the quotient, or one less.
  Index divide(Index dividend, Index divisor) {
    Emitter before(b.getLoc(), kernel);
    Value reciprocal = arith::DivUIOp::create(
        before, toI64(before, -1), toI64(before, max(Index(before, divisor.toValue(before)), 1)));
    Index estimate = integerToIndex(
        b, arith::MulUIExtendedOp::create(b, toI64(b, dividend), reciprocal).getHigh());
    return estimate + select(dividend - estimate * divisor >= divisor, 1, 0);
  }

  /// Gives a team row `first`, and if `step` is known every `step`th after it. Returns the number
  /// of rows.
  Index takeRows(scf::ForallOp loop, Index first, Index step) {
    placeChecks(kernel, -1);
    confinePrologue(loop);
    Indices extents = toIndices(b, loop.getMixedUpperBound());
    b.setInsertionPoint(kernel);
    Index rows = select(Index(b, kernel.getBytes()) > 0, saturatingProduct(extents), 0);

    b.setInsertionPoint(loop);
    Index end = rows;
    if (kernel.getGuarded())
      end =
          select(equal(Words(b, function.getArgument(gpu_kernel::Stop)).loadIndex(0), 0), rows, 0);
    auto emitRow = [&](Index row) {
      Values position = toValues(b, findPosition(row, extents));
      placeChecks(loop, row);
      loop.getTerminator().erase();
      IRRewriter(b).inlineBlockBefore(loop.getBody(), b.getInsertionBlock(), b.getInsertionPoint(),
                                      position);
    };
    if (step.isUnknown()) {
      emitBranches(b, first < end, [&] { emitRow(first); }, [] {});
    } else {
      emitFor(b, first, end, step, {}, [&](Index row, ValueRange) {
        emitRow(row);
        return Values();
      });
    }
    loop.erase();
    return rows;
  }

  PlanBuilder &plan;
  DeviceModule &device;
  Emitter &b;
  KernelOp kernel;
  LLVM::LLVMFuncOp function;
  Index members, blockThreads, sharedBytes = 0;
  Condition hasOpenScratch = false;
};

LogicalResult outlineEntry(func::FuncOp entry, SymbolTable &symbols, DeviceModule &device) {
  StringAttr name = entry.getNameAttr();
  PlanBuilder plan(entry, symbols);
  Type pointer = device.pointerType();
  SmallVector<LLVM::LLVMFuncOp> functions;
  for (KernelOp kernel : plan.kernels()) {
    auto schedule = dyn_cast_if_present<GpuScheduleAttr>(kernel.getScheduleAttr());
    if (!schedule || kernel.getThreads().size() != 2 ||
        kernel.walk([](linalg::GenericOp) { return WalkResult::interrupt(); }).wasInterrupted())
      return kernel.emitOpError("is not distributed; run sluice-gpu-distribute first");
    LLVM::LLVMFuncOp function =
        device.addKernel((name.strref() + "_kernel" + Twine(functions.size())).str(),
                         {pointer, pointer, pointer, plan.emitter().getI64Type(), pointer},
                         schedule.getMaxThreads(), schedule.getRegisters());
    function->setAttr(gpu_kernel::entryAttrName, name);
    functions.push_back(function);
    KernelOutliner(plan, device, kernel, function).run();
  }
  if (plan.frameWords() > gpu_kernel::maxFrameWords)
    device.addFrameStorer();
  else
    for (LLVM::LLVMFuncOp function : functions)
      device.passFrameByValue(function, plan.frameWords());
  plan.finish();
  return success();
}

struct GpuOutlinePass : impl::GpuOutlinePassBase<GpuOutlinePass> {
  void runOnOperation() override {
    SymbolTable symbols(getOperation());
    DeviceModule device(getOperation());
    for (auto entry : llvm::to_vector(getOperation().getOps<func::FuncOp>()))
      if (!entry.isExternal() && failed(outlineEntry(entry, symbols, device)))
        return signalPassFailure();
    device.takeGlobals(symbols);
  }
};

} // namespace
} // namespace sluice
