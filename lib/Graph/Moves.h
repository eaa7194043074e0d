// Ops that only move elements. Each works out the elements of a known tensor at once.
#pragma once

#include "Graph/Builder.h"

namespace sluice::graph {

/// The same tensor, with other extents. Numbers are checked at launch, and open ones trusted.
Tensor withShape(const Tensor &tensor, llvm::ArrayRef<Extent> shape);
/// Joins and splits as few axes as it can, so that rows stay rows. One extent may be -1.
Tensor reshape(const Tensor &tensor, llvm::ArrayRef<Extent> shape);
Tensor transpose(const Tensor &tensor, llvm::ArrayRef<int64_t> order);
/// Puts `axes` side by side, from position `first` on.
Tensor moveAxes(const Tensor &tensor, llvm::ArrayRef<int64_t> axes, int64_t first);
Tensor broadcastTo(const Tensor &tensor, llvm::ArrayRef<Extent> shape);
Tensor concat(llvm::ArrayRef<Tensor> parts, int64_t axis);

/// `count` elements along `axis`, from `first` on. The launch checks that they exist.
Tensor take(const Tensor &tensor, int64_t axis, const Extent &first, const Extent &count,
            int64_t step = 1);
/// As Python slices a list, but that a start before the first element is that element.
Tensor slice(const Tensor &tensor, int64_t axis, const Extent &start, const Extent &stop,
             int64_t step);

/// The element of a tensor that has just one, as a scalar operand.
mlir::Value onlyElement(const Tensor &tensor);
/// `low` and `high` have an amount for each axis. `fill` is a scalar, or null.
Tensor pad(const Tensor &tensor, PadMode mode, llvm::ArrayRef<Extent> low,
           llvm::ArrayRef<Extent> high, mlir::Value fill = {});

} // namespace sluice::graph
