#include "Graph/Bags.h"
#include "Graph/Moves.h"

using namespace mlir;

namespace sluice::graph {

Tensor embeddingBag(Bags bags, ArrayRef<NamedAttribute> attributes) {
  auto &[table, ids, offsets, weights] = bags;
  if (offsets && offsets.evenStep() && !NamedAttrList(attributes).get("include_last_offset")) {
    Shape matrix{offsets.shape()[0], *offsets.evenStep()};
    if (Shape flat{product(matrix)};
        matrix[1].isCount() && ids.shape() == flat && (!weights || weights.shape() == flat)) {
      ids = reshape(ids, matrix);
      weights = weights ? reshape(weights, matrix) : weights;
      offsets = {};
    }
  }
  return table.builder().add<EmbeddingBagOp>({table, ids, offsets, weights}, attributes)[0];
}

} // namespace sluice::graph
