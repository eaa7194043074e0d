#include "Passes.h"
#include "Products/Contraction.h"

using namespace mlir;

namespace sluice {
#define GEN_PASS_DEF_PRODUCTSTOLOOPSPASS
#include "Passes.h.inc"

namespace {

Value buildLoops(GraphBuilder &graph, ProductOp op) {
  int64_t rank = rankOf(op);
  Type type = elementTypeOf(op);
  Axes matrix = llvm::to_vector(llvm::seq(op.getBatchRank()));
  matrix.append(op.getTransposed() ? Axes{rank - 1, rank} : Axes{rank, rank - 1});
  Indices shape = graph.shapeOf(op.getLhs());
  shape.back() = graph.shapeOf(op.getRhs()).end()[op.getTransposed() ? -2 : -1];
  SmallVector<Read> reads{{op.getRhs(), matrix}};
  int64_t each = isa<FloatType>(type) ? 1 : codesPerWord;
  for (int64_t part = 0; part < each; ++part)
    reads.emplace_back(op.getLhs()).index.back() = graph.b.getAffineDimExpr(rank) * each + part;
  return graph.sumOfTerms(shape, reads, type, [&](const Elements &at) -> Value {
    if (!isa<FloatType>(type))
      return multiplyBytes(graph.b, at.value(0),
                           {at.value(1), at.value(2), at.value(3), at.value(4)});
    Real factor = at[1].to(type);
    return factor * at[0].to(type);
  });
}

struct ProductsToLoopsPass : impl::ProductsToLoopsPassBase<ProductsToLoopsPass> {
  void runOnOperation() override {
    for (auto op : llvm::make_early_inc_range(getOperation().getOps<ProductOp>())) {
      Emitter b(op.getLoc(), op);
      GraphBuilder graph(b);
      op.replaceAllUsesWith(graph.fit(buildLoops(graph, op), op.getType()));
      op.erase();
    }
  }
};

} // namespace
} // namespace sluice
