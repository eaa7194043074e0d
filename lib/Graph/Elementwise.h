// Ops that compute each element by a formula.
#pragma once

#include "Graph/Scalar.h"

namespace sluice::graph {

using Scalars = llvm::ArrayRef<Scalar>;
using Formula = llvm::function_ref<Scalar(Scalars)>;

/// A tensor, and the loop that each of its axes follows. With -1 an axis stays at 0.
struct Read {
  Tensor tensor;
  Axes loops;
};

/// A `linalg.generic` with a loop for each axis of `shape`. The formula gets the elements that are
/// read, half types as f32, and its result is converted to `type`.
///
/// `summed` adds that many loops, over which the results are added up. A read must span each.
Tensor generate(Builder &builder, mlir::Type type, llvm::ArrayRef<Extent> shape,
                llvm::ArrayRef<Read> reads, llvm::function_ref<Scalar(Emitter &, Scalars)> formula,
                int64_t summed = 0);

/// Only an extent that is fixed at 1 is stretched. The launch checks that the others agree.
Shape broadcastShape(Builder &builder, llvm::ArrayRef<Extent> first, llvm::ArrayRef<Extent> second);
/// For a tensor that is stretched to `shape`.
Read broadcastRead(const Tensor &tensor, llvm::ArrayRef<Extent> shape);

/// Broadcasts the operands. `type` is that of the result, by default that of the first operand.
Tensor apply(llvm::ArrayRef<Tensor> operands, Formula formula, mlir::Type type = {});
Tensor convert(const Tensor &tensor, mlir::Type type);
/// Each in the type that holds them all, by PyTorch's rules.
Tensors promote(llvm::ArrayRef<Tensor> tensors);

/// `count` elements: `start`, `start + step` and so on.
Tensor arange(Builder &builder, mlir::Type type, const Extent &count, const Element &start,
              const Element &step);
/// The IR of a tensor whose elements are known. A single one stands for all.
mlir::Value emitElements(Builder &builder, mlir::Type type, llvm::ArrayRef<Extent> shape,
                         llvm::ArrayRef<Element> elements);

/// The places that a broadcast to `shape` takes the elements of a known tensor from.
std::vector<Element> broadcastElements(const Tensor &tensor, llvm::ArrayRef<Extent> shape);
/// True if the builder may work out the elements of a result of this shape.
bool isSmall(llvm::ArrayRef<Extent> shape);

} // namespace sluice::graph
