#include "Cpu/Marks.h"
#include "Passes.h"
#include "Llvm/Plan.h"

using namespace mlir;

namespace sluice {
#define GEN_PASS_DEF_CPUOUTLINEPASS
#include "Passes.h.inc"

namespace {

/// The scratch that a kernel may keep on its thread's stack. The rest goes into the workspace.
constexpr int64_t maxStackBytes = 32 << 10;

/// Moves all scratch out of the loops, and returns the bytes of workspace that one thread needs.
Index placeScratch(Emitter &b, KernelOp kernel, Value workspace) {
  SmallVector<memref::AllocaOp> all;
  kernel.walk([&](memref::AllocaOp scratch) { all.push_back(scratch); });
  int64_t stackBytes = 0;
  Index workspaceBytes = 0;
  for (memref::AllocaOp scratch : all) {
    b.setInsertionPoint(kernel);
    MemRefType type = scratch.getType();
    Indices extents = extentsOf(b, type, scratch.getDynamicSizes());
    Index bytes = paddedBytes(extents, type.getElementType());
    if (int64_t known = bytes.constant().value_or(sizeLimit); stackBytes + known <= maxStackBytes) {
      stackBytes += known;
      scratch->moveBefore(&kernel.getBody()->front());
      if (type.getRank() > 0)
        scratch.setAlignment(64);
      continue;
    }
    Index offset = std::exchange(workspaceBytes, saturatingSum({workspaceBytes, bytes}));
    b.setInsertionPoint(scratch);
    scratch.replaceAllUsesWith(
        emitBuffer(b, type, emitByteOffset(b, workspace, offset), denseStrides(extents), extents));
    scratch.erase();
  }
  return workspaceBytes;
}

/// Makes the loop run rows `[first, end)` of its row-major order. The loop's last axis becomes an
/// inner loop, so that finding the coordinates does not take a division for every row.
void restrictToRange(Emitter &b, scf::ForallOp loop, ArrayRef<Index> extents, Index first,
                     Index end) {
  b.setInsertionPoint(loop);
  Block *innermost = nullptr;
  Indices position;
  auto emitRun = [&](Index begin, Index stop) {
    Values bounds = toValues(b, {begin, stop, 1});
    auto run = scf::ForOp::create(b, bounds[0], bounds[1], bounds[2]);
    innermost = run.getBody();
    position.emplace_back(b, run.getInductionVar());
  };
  Index last = extents.back();
  if (extents.size() == 1)
    emitRun(first, end);
  else
    emitFor(b, first / last, (end + last - 1) / last, [&](Index outer) {
      position = delinearize(outer, extents.drop_back());
      Index start = outer * last;
      emitRun(max(first - start, 0), min(end - start, last));
    });
  b.setInsertionPointToStart(innermost);
  Values variables = toValues(b, position);
  loop.getTerminator().erase();
  IRRewriter(b).inlineBlockBefore(loop.getBody(), innermost->getTerminator(), variables);
  loop.erase();
}

void outlineKernel(PlanBuilder &plan, KernelOp kernel, size_t number) {
  Emitter &b = plan.emitter();
  b.setLoc(kernel.getLoc());
  Type index = b.getIndexType(), pointer = LLVM::LLVMPointerType::get(b.getContext());
  func::FuncOp function = plan.createFunction("kernel" + Twine(number), {index, index, pointer});
  Index scratchBytes = placeScratch(b, kernel, function.getArgument(4));
  kernel.walk([&](CountBadIdsOp op) {
    b.setInsertionPoint(op);
    Words(b, function.getArgument(0)).add(plan.badIdsSlot(), {b, op.getCount()});
    op.erase();
  });

  // A kernel of one row has no loop. One that `joinShortRows` gave a second form has two.
  SmallVector<scf::ForallOp> loops;
  kernel.walk([&](scf::ForallOp loop) { loops.push_back(loop); });
  b.setInsertionPoint(kernel);
  auto extentsOf = [&](scf::ForallOp loop) { return toIndices(b, loop.getMixedUpperBound()); };
  Indices counts;
  for (scf::ForallOp loop : loops)
    counts.push_back(saturatingProduct(extentsOf(loop)));
  Index rows = loops.empty() ? 1 : loops.size() == 1 ? counts[0] : max(counts[0], counts[1]);
  scratchBytes = select(rows > 0, scratchBytes, 0);
  for (auto [loop, count] : llvm::zip(loops, counts)) {
    b.setInsertionPoint(loop);
    auto bound = [&, &count = count](unsigned argument) {
      Index row(b, function.getArgument(argument));
      return loops.size() == 1 ? row : min(divideCeil(row, rows / count), count);
    };
    Index first = bound(2), end = bound(3);
    restrictToRange(b, loop, extentsOf(loop), first, end);
  }
  if (kernel->hasAttr(acrossRowsAttrName))
    function->setAttr("passthrough", b.getStrArrayAttr(acrossRowsAttrName));
  plan.moveKernelInto(kernel, function, {rows, Index(b, kernel.getBytes()), scratchBytes});
}

struct CpuOutlinePass : impl::CpuOutlinePassBase<CpuOutlinePass> {
  void runOnOperation() override {
    SymbolTable symbols(getOperation());
    for (auto entry : llvm::to_vector(getOperation().getOps<func::FuncOp>())) {
      if (entry.isExternal())
        continue;
      PlanBuilder plan(entry, symbols);
      for (auto [number, kernel] : llvm::enumerate(plan.kernels()))
        outlineKernel(plan, kernel, number);
      plan.finish();
    }
  }
};

} // namespace
} // namespace sluice
