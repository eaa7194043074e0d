#include "Passes.h"
#include "Products/Contraction.h"
#include "Products/Pairs.h"
#include "Rows/RowOpInterface.h"
#include "Support/Signature.h"

#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;

namespace sluice {
#define GEN_PASS_DEF_RAISEPRODUCTSPASS
#include "Passes.h.inc"

namespace {

template <typename... Parts>
Axes inTurn(const Parts &...parts) {
  Axes all;
  (all.append(parts), ...);
  return all;
}

/// A product reads a transposed or a narrower matrix as it is.
Read skipTranspositions(Read read) {
  read.tensor = uncast(read.tensor);
  while (std::optional<Read> source = asTransposition(read.tensor)) {
    for (AffineExpr &position : source->index)
      position = position.replaceDims(read.index);
    read = {uncast(source->tensor), source->index};
  }
  return read;
}

class Raiser {
public:
  Raiser(GraphBuilder &graph, const Contraction &found)
      : graph(graph), lhs(skipTranspositions(found.factors[0])),
        rhs(skipTranspositions(found.factors[1])), initial(found.initial), kept(loopsOf(initial)),
        extents(found.findLoops(graph)), type(accumulationType(elementTypeOf(initial.tensor))) {}

  Value raise() {
    if (shouldSwap())
      std::swap(lhs, rhs);
    Axes batch, down, across;
    for (int64_t loop : kept)
      (!follows(rhs, loop) ? down : !follows(lhs, loop) ? across : batch).push_back(loop);
    Axes summed =
        llvm::filter_to_vector(loopsOf(lhs), [&](int64_t loop) { return isSummed(loop); });
    Value sums =
        batch.size() == kept.size() ? dots(batch, summed) : product(batch, down, across, summed);
    Read found(sums, inTurn(batch, down, across));
    sums = arrange(found, kept);
    if (isZero(initial.tensor))
      return sums;
    return graph.map({sums, initial.tensor}, [](const Elements &at) {
      Real start = at[1];
      return start + at[0];
    });
  }

private:
  static bool follows(const Read &read, int64_t loop) {
    return llvm::is_contained(loopsOf(read), loop);
  }
  bool isSummed(int64_t loop) const { return !llvm::is_contained(kept, loop); }
  bool sumsItsRows(const Read &read) const { return isSummed(loopsOf(read).back()); }

  /// The factor on the right gives the result its columns. But a matrix whose rows are multiplied
  /// by one vector goes on the left, where they are read in place.
  bool shouldSwap() const {
    auto own = llvm::filter_to_vector(
        kept, [&](int64_t loop) { return follows(lhs, loop) != follows(rhs, loop); });
    if (own.empty())
      return false;
    bool isLeft = follows(lhs, own.back());
    const Read &last = isLeft ? lhs : rhs;
    bool meetsVector = llvm::all_of(own, [&](int64_t loop) { return follows(last, loop); });
    return isLeft != (meetsVector && sumsItsRows(last));
  }

  /// The tensor with an axis for each of these loops.
  Value arrange(const Read &read, const Axes &loops) {
    if (loopsOf(read) == loops && read.index.size() == loops.size())
      return read.tensor;
    return graph.copy(extentsOf(loops, extents), renumber(read, loops));
  }

  /// Its axes are `leading`, then one for each group.
  Value arrange(const Read &read, const Axes &leading, ArrayRef<Axes> groups) {
    Axes all = leading;
    for (const Axes &group : groups)
      all.append(group);
    Value tensor = arrange(read, all);
    for (int64_t axis = std::ssize(leading); const Axes &group : groups) {
      tensor = graph.join(tensor, axis, axis + std::ssize(group));
      ++axis;
    }
    return tensor;
  }

  Value dots(const Axes &batch, const Axes &summed) {
    Value first = graph.convert(arrange(lhs, batch, {summed}), type);
    Value second = graph.convert(arrange(rhs, batch, {summed}), type);
    int64_t axis = std::ssize(batch);
    return graph.dropAxes(graph.reduce(Reduction::Dot, {first, second}, axis), axis);
  }

  Value product(const Axes &batch, const Axes &down, const Axes &across, const Axes &summed) {
    Value rows = down.empty() ? arrange(lhs, batch, {down, summed})
                              : arrange(lhs, inTurn(batch, down), {summed});
    if (accumulationType(elementTypeOf(rows)) != type)
      rows = graph.convert(rows, type);
    bool isTransposed = sumsItsRows(rhs);
    Value matrix = isTransposed ? arrange(rhs, batch, {across, summed})
                                : arrange(rhs, batch, {summed, across});
    Value sums = ProductOp::create(graph.b, rows, matrix, isTransposed, nullptr);
    sums = graph.split(sums, rankOf(sums) - 1, extentsOf(across, extents));
    return down.empty() ? graph.dropAxes(sums, std::ssize(batch)) : sums;
  }

  GraphBuilder &graph;
  Read lhs, rhs, initial;
  /// The loops of the result.
  Axes kept;
  Indices extents;
  Type type;
};

struct RaiseProductsPass : impl::RaiseProductsPassBase<RaiseProductsPass> {
  using Base::Base;

  void runOnOperation() override {
    bool hasProducts = false;
    for (Operation &op : getOperation().getOps()) {
      Emitter b(op.getLoc(), &op);
      if (tiles && isa<AttentionOp, AttentionGradOp>(op))
        op.setAttr(tiledAttrName, b.getUnitAttr());
      GraphBuilder graph(b);
      auto generic = dyn_cast<linalg::GenericOp>(op);
      Value raised;
      if (auto found = generic ? Contraction::of(generic) : std::nullopt)
        raised = Raiser(graph, *found).raise();
      else if (tiles && hasProducts && op.getNumResults() == 1)
        raised = raisePairs(graph, op.getResult(0));
      if (!raised)
        continue;
      hasProducts = true;
      op.getResult(0).replaceAllUsesWith(graph.fit(raised, op.getResult(0).getType()));
    }
    IRRewriter rewriter(&getContext());
    if (hasProducts)
      (void)runRegionDCE(rewriter, getOperation().getBody());
  }
};

} // namespace
} // namespace sluice
