#include "Ops.h"

using namespace mlir;

namespace sluice {

std::pair<Index, Index> BlockDiagOp::blockSize(ArrayRef<Index> shape) {
  return {shape.size() == 2 ? shape.front() : Index(1), shape.empty() ? Index(1) : shape.back()};
}

ResultShapes BlockDiagOp::inferShapes(ShapeRules &rules, Adaptor op) {
  if (op.getBlocks().empty()) // block_diag_c1
    return rules.fail("expects at least one block");
  Type elementType = elementTypeOf(op.getBlocks().front());
  Indices heights, widths;
  for (auto [position, block] : llvm::enumerate(op.getBlocks())) {
    if (rankOf(block) > 2) // block_diag_c2
      return rules.fail(llvm::formatv("expects block {0} to have rank 2 or less, but got rank {1}",
                                      position, rankOf(block)));
    if (elementTypeOf(block) != elementType) // block_diag_c3
      return rules.fail(
          llvm::formatv("expects block {0} to have type {1} as block 0 does, but got {2}", position,
                        elementType, elementTypeOf(block)));
    auto [height, width] = blockSize(rules.shapeOf(block));
    heights.push_back(height);
    widths.push_back(width);
  }
  return oneResult({saturatingSum(heights), saturatingSum(widths)}, elementType);
}

OpFoldResult BlockDiagOp::fold(FoldAdaptor) {
  if (getBlocks().size() == 1 && getBlocks().front().getType() == getType())
    return getBlocks().front();
  return {};
}

} // namespace sluice
