// What the kernels are made of in which a block of a GPU's threads works on tiles in shared memory.
#pragma once

#include "Rows/Sweep.h"

namespace sluice {

/// On a loop in which no step touches what another writes. The value is the usual length of a
/// step's sweeps, from which it gets its number of threads.
constexpr llvm::StringLiteral apartAttrName = SluiceDialect::ApartAttrHelper::getNameStr();

/// A loop marked `sluice.apart`. Within a step, no sweep may read what another has written.
void emitApart(Emitter &b, Index count, Index columns, llvm::function_ref<void(Index step)> body);

/// Scratch whose rows start in different banks, so that it can be walked down its columns too.
Buffer allocateTile(Emitter &b, Index rows, int64_t columns, mlir::Type elementType);

/// One step of a product, on tiles.
struct TileProduct {
  /// The most rows that a thread sums at once. `target` and the left side need room for a multiple.
  static constexpr int64_t mostRowsTogether = 4;

  Buffer target;
  Index rows, columns, depth;
  /// Otherwise what `target` held is overwritten.
  Condition adds;
  int64_t rowsTogether = mostRowsTogether;

  void emit(Emitter &b,
            llvm::function_ref<mlir::Value(Index row, Index link, Index column, mlir::Value sum)>
                addTerm) const;
};

/// For floats or integers.
mlir::Value addNumbers(Emitter &b, mlir::Value lhs, mlir::Value rhs);

} // namespace sluice
