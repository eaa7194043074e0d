#pragma once

#include "Support/GraphBuilder.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"

namespace sluice {

/// A `linalg.generic` that adds products of two tensors' elements to its destination. Both tensors
/// follow each loop that is summed over, and one or both follow each other loop.
struct Contraction {
  static std::optional<Contraction> of(mlir::linalg::GenericOp op);

  /// The extent of each loop.
  Indices findLoops(GraphBuilder &graph) const;

  std::array<Read, 2> factors;
  Read initial;
  int64_t numLoops;
};

/// The dot product of the four signed bytes of `word` with four unsigned ones.
mlir::Value multiplyBytes(Emitter &b, mlir::Value word, mlir::ValueRange codes);

/// True if each element is known to be +0.
bool isZero(mlir::Value tensor);

/// The loops that a read follows, in the order of its axes.
Axes loopsOf(const Read &read);
/// The same read, in a map whose axes are these loops.
Read renumber(const Read &read, llvm::ArrayRef<int64_t> loops);
Indices extentsOf(llvm::ArrayRef<int64_t> loops, llvm::ArrayRef<Index> all);

/// If `tensor` is another one with its axes in a new order, and perhaps in a wider type: how it
/// reads that one.
std::optional<Read> asTransposition(mlir::Value tensor);

} // namespace sluice
