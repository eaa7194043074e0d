#pragma once

#include "Support/GraphBuilder.h"

#include "mlir/IR/PatternMatch.h"

namespace sluice {

/// Rewrites the ops, and the forms of ops, that have no row lowering of their own.
void populateDecompositions(mlir::RewritePatternSet &patterns);

/// `decompose` gives a value for each result, in any float type, or nothing to leave the op alone.
template <auto decompose, typename Op>
llvm::LogicalResult rewriteBy(Op op, mlir::PatternRewriter &rewriter) {
  Emitter b(op.getLoc(), rewriter);
  GraphBuilder graph(b);
  Values results = decompose(graph, op);
  if (results.empty())
    return rewriter.notifyMatchFailure(op, "this form has a row lowering");
  for (auto [result, type] : llvm::zip_equal(results, op->getResultTypes()))
    result = graph.fit(result, type);
  rewriter.replaceOp(op, results);
  return llvm::success();
}

template <auto... decompositions>
void addDecompositions(mlir::RewritePatternSet &patterns) {
  (patterns.add(
       rewriteBy<decompositions,
                 typename llvm::function_traits<decltype(decompositions)>::template arg_t<1>>),
   ...);
}

} // namespace sluice
