// What fusion and lowering ask of an op.
#pragma once

#include "Rows/Row.h"

#include <cstdint>

namespace sluice {

class KernelBuilder;
class RowBuilder;

/// On an op that is to take the form that suits a CPU.
constexpr llvm::StringLiteral tiledAttrName = SluiceDialect::TiledAttrHelper::getNameStr();
/// The same for a GPU.
constexpr llvm::StringLiteral forGpuAttrName = SluiceDialect::ForGpuAttrHelper::getNameStr();

/// What it costs to compute a row again, or to compute only part of it.
enum class RowCost : uint8_t {
  Free,       ///< Only moves data. As cheap to repeat as to load.
  PerElement, ///< Any column can be computed alone.
  PerRow,     ///< Works on a row as a whole, or hands it over in spans.
  Leads,      ///< Emits the kernels itself, and hands over the rows of its first result in one.
  Whole,      ///< Emits kernels that write all its results.
};

inline bool emitsKernels(RowCost cost) { return cost >= RowCost::Leads; }

/// How an op reads an operand, ordered from the easiest to fuse a producer into to the hardest.
enum class Reach : uint8_t {
  Rows,      ///< Each row about once, as a whole.
  Pieces,    ///< Each row once, but cut across several rows of the result.
  Scattered, ///< Each element about once, in any order.
  Repeated,  ///< Elements many times.
  Buffer,    ///< By its address.
};

struct RowAccess {
  Reach reach;
  /// The leading axes on which operand and result have the same extent and position.
  int64_t sharedAxes = 0;
  /// True if each column of the result reads only that column of the operand.
  bool sameColumns = false;
};

/// The number of axes that select a row: all but the last. A scalar is one row of one column.
inline int64_t rowRankOf(mlir::Value tensor) { return std::max<int64_t>(rankOf(tensor) - 1, 0); }

/// True for a result that its op writes itself, and that so has no rows to fuse with.
bool isWrittenByOwner(mlir::Value value);
/// True for a further result with one value for each row of the first, such as a norm's mean.
bool isPerRowResult(mlir::Value value);

void registerRowModels(mlir::DialectRegistry &registry);

} // namespace sluice

#include "RowOpInterface.h.inc"
