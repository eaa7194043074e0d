// Ops that read at positions which a tensor gives. A negative one counts from the end.
#pragma once

#include "Graph/Elementwise.h"

namespace sluice::graph {

/// Reads `data` an element at a time. Along each of its axes, the position is an element of one of
/// `indices` if `loops` has -1 there, in order, and otherwise that of the loop.
Tensor gatherElements(const Tensor &data, llvm::ArrayRef<Extent> shape,
                      llvm::ArrayRef<Read> indices, llvm::ArrayRef<int64_t> loops);

/// NumPy's `take`. An error calls the ids by `idsName`.
Tensor gather(Tensor data, int64_t axis, Tensor ids, llvm::StringRef idsName);
/// NumPy's `take_along_axis`, without broadcasting.
Tensor gatherAlong(const Tensor &data, int64_t axis, const Tensor &ids);
/// NumPy's `data[indices]`, where a null tensor stands for a whole axis.
Tensor index(const Tensor &data, llvm::ArrayRef<Tensor> indices);

} // namespace sluice::graph
