#include "Prepare/Raise.h"

#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;

namespace sluice {

void raiseGenerics(func::FuncOp function,
                   function_ref<Value(GraphBuilder &, linalg::GenericOp)> raise) {
  for (auto root : llvm::make_early_inc_range(function.getOps<linalg::GenericOp>())) {
    Emitter b(root.getLoc(), root);
    GraphBuilder graph(b);
    if (Value raised = root.getNumResults() == 1 ? raise(graph, root) : nullptr) {
      root.getResult(0).replaceAllUsesWith(graph.fit(raised, root.getType(0)));
      root.erase();
    }
  }
  IRRewriter rewriter(function.getContext());
  (void)runRegionDCE(rewriter, function.getBody());
}

} // namespace sluice
