#include "Rows/Parts.h"
#include "Rows/RowLowering.h"

using namespace mlir;

namespace sluice {
namespace {

struct BlockDiagLowering : RowLowering<BlockDiagLowering, BlockDiagOp> {
  using RowLowering::RowLowering;

  static RowCost cost(BlockDiagOp) { return RowCost::PerRow; }
  static RowAccess access(BlockDiagOp, OpOperand &) { return {Reach::Buffer}; }

  bool comesInSpans() { return true; }

  void emitSpans(ArrayRef<Index> position, SpanSink sink) {
    Indices heights, widths;
    for (Value block : op.getBlocks()) {
      auto [blockHeight, blockWidth] = BlockDiagOp::blockSize(rows.shapeOf(block));
      heights.push_back(blockHeight);
      widths.push_back(blockWidth);
    }
    Indices firstRows = startsAtLaunch(rows, heights);
    Index block = findPart(b, position[0], firstRows);
    Index start = pick(b, block, startsAtLaunch(rows, widths)), length = pick(b, block, widths);
    Row source =
        pickRow(rows, op.getBlocks(), block, position[0] - pick(b, block, firstRows), length);

    Row zeros = Row::splat(b, width(), emitZero(b, elementTypeOf(op)));
    sink(0, start, zeros);
    sink(start, length, source.shifted(0 - start, width()));
    sink(start + length, width() - (start + length), zeros);
  }
};

} // namespace

void registerBlockDiagRows(DialectRegistry &registry) {
  attachRowLowerings<SluiceDialect, BlockDiagLowering>(registry);
}

} // namespace sluice
