#pragma once

#include "Support/GraphBuilder.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"

namespace sluice {

/// Those that ask only for its shape do not count.
bool hasOneReader(mlir::Value tensor);

/// Replaces adjacent `embedding_bag` operands of a concatenation with one `sluice.pool_bags`.
/// Returns no values if there are none to replace.
Values gatherBags(GraphBuilder &graph, mlir::tensor::ConcatOp op);

Values decomposeTableGradients(GraphBuilder &graph, TableGradientsOp op);
Values decomposeUpdate(GraphBuilder &graph, UpdateTablesOp op);

/// The lookups of a collection, or of its update.
struct ListedLookups {
  template <typename Op>
  ListedLookups(Emitter &b, Op op) {
    auto list = ListLookupsOp::create(b, op.getTables(), op.getIds(), op.getOffsets(),
                                      op.getModes(), op.getFeatureTablesAttr());
    keys = list.getKeys();
    places = list.getPlaces();
    factors = hasMean(op.getModes()) ? list.getShares() : op.getWeights();
  }

  SortIdsOp sort(GraphBuilder &graph, mlir::ValueRange tables) const;

  mlir::Value keys, places;
  /// What each id's row is multiplied by. Null if that is 1.
  mlir::Value factors;
};

} // namespace sluice
