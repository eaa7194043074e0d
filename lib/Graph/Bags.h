#pragma once

#include "Graph/Builder.h"

namespace sluice::graph {

struct Bags {
  Tensor table, ids;
  /// Either may be null.
  Tensor offsets, weights;
};

/// `sluice.embedding_bag`. PyTorch turns ids of rank 2 into a vector with even offsets. Those are
/// turned back, since bags of one length need no offsets to be read or checked.
Tensor embeddingBag(Bags bags, llvm::ArrayRef<mlir::NamedAttribute> attributes);

} // namespace sluice::graph
