#include "Rows/RowLowering.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;

namespace sluice {
namespace {

struct BlockDiagLowering : RowLowering<BlockDiagLowering, BlockDiagOp> {
  using RowLowering::RowLowering;

  static RowCost cost(BlockDiagOp) { return RowCost::PerRow; }
  static RowAccess access(BlockDiagOp, OpOperand &) { return {Reach::Buffer}; }

  bool comesInSpans() { return true; }

  Index pick(Index position, ArrayRef<Index> choices) const {
    if (llvm::all_of(choices, [&](Index choice) { return choice.sameAs(choices.front()); }))
      return choices.front();
    return {b,
            PickOp::create(b, position.toValue(b), dynamicSizes(b, choices), staticShape(choices))
                .getResult()};
  }

  /// The last block that starts at or before `row`, by binary search.
  Index findBlock(Index row, ArrayRef<Index> firstRows) const {
    auto count = static_cast<int64_t>(firstRows.size());
    int64_t steps = llvm::Log2_64_Ceil(count);
    Values initial = toValues(b, {0, (int64_t(1) << steps) / 2});
    Values found = emitFor(b, 0, steps, 1, initial, [&](Index, ValueRange carried) {
      Index block(b, carried[0]), stride(b, carried[1]);
      Index candidate = min(block + stride, count - 1);
      return toValues(b, {select(pick(candidate, firstRows) <= row, candidate, block), stride / 2});
    });
    return {b, found[0]};
  }

  void emitSpans(ArrayRef<Index> position, SpanSink sink) {
    Indices firstRows, firstColumns, widths;
    Values buffers;
    rows.atLaunch([&] {
      Index nextRow = 0, nextColumn = 0;
      for (Value block : op.getBlocks()) {
        auto [blockHeight, blockWidth] = BlockDiagOp::blockSize(rows.shapeOf(block));
        firstRows.push_back(std::exchange(nextRow, nextRow + blockHeight));
        firstColumns.push_back(std::exchange(nextColumn, nextColumn + blockWidth));
        widths.push_back(blockWidth);
        buffers.push_back(rows.bufferOf(block));
      }
    });
    Index block = findBlock(position[0], firstRows);
    Index start = pick(block, firstColumns), length = pick(block, widths), end = start + length;
    Type elementType = elementTypeOf(op);
    Values place = toValues(b, {block, position[0] - pick(block, firstRows), length});
    Value source =
        PickRowOp::create(b, MemRefType::get(staticShape(length), storageType(elementType)),
                          place[0], place[1], place[2], buffers);

    Row zeros = Row::splat(b, width(), emitZero(b, elementType));
    sink(0, start, zeros);
    sink(start, length,
         StoredRow{source, {}, elementType}.asRow(b, length).shifted(0 - start, width()));
    sink(end, width() - end, zeros);
  }
};

/// A block is read by address, so a cast before it would cost a copy.
LogicalResult readThroughCasts(BlockDiagOp op, PatternRewriter &rewriter) {
  bool changed = false;
  for (OpOperand &block : op->getOpOperands())
    if (auto cast = block.get().getDefiningOp<tensor::CastOp>()) {
      rewriter.modifyOpInPlace(op, [&] { block.set(cast.getSource()); });
      changed = true;
    }
  return success(changed);
}

} // namespace

void registerBlockDiagRows(DialectRegistry &registry) {
  attachRowLowerings<SluiceDialect, BlockDiagLowering>(registry);
}

void populateBlockDiagDecompositions(RewritePatternSet &patterns) {
  patterns.add(readThroughCasts);
}

} // namespace sluice
