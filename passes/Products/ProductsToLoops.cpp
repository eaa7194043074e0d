#include "Passes.h"
#include "Support/GraphBuilder.h"

using namespace mlir;

namespace sluice {
#define GEN_PASS_DEF_PRODUCTSTOLOOPSPASS
#include "Passes.h.inc"

namespace {

Value addByteProducts(Emitter &b, const Elements &at) {
  Value sum = emitZero(b, b.getI32Type()), word = at.value(0);
  for (int64_t byte = 0; byte < codesPerWord; ++byte) {
    Value top = arith::ShLIOp::create(b, word, emitInteger(b, word.getType(), 24 - 8 * byte));
    Value weight = arith::ShRSIOp::create(b, top, emitInteger(b, word.getType(), 24));
    Value code = arith::ExtUIOp::create(b, word.getType(), at.value(1 + byte));
    sum = arith::AddIOp::create(b, sum, arith::MulIOp::create(b, code, weight));
  }
  return sum;
}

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
      return addByteProducts(graph.b, at);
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
