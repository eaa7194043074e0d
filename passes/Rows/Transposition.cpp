#include "Rows/Transposition.h"
#include "Products/Contraction.h"
#include "Rows/BlockTiles.h"
#include "Rows/Panels.h"

using namespace mlir;

namespace sluice {

/// The rows and columns of the result in one tile. It fits the first-level cache, and reads and
/// writes several whole lines at a time.
constexpr int64_t tileRows = 64, tileColumns = 4 * panelColumns;

bool suitsTiles(linalg::GenericOp op, GraphShapes &shapes) {
  std::optional<Read> source = op.getNumResults() ? asTransposition(op.getResult(0)) : std::nullopt;
  if (!source || source->index.empty() ||
      elementTypeOf(source->tensor) != elementTypeOf(op.getResult(0)))
    return false;
  Indices shape = shapes.shapeOf(op.getResult(0));
  int64_t down = loopsOf(*source).back();
  return down + 1 < std::ssize(shape) && !(shape.back() < panelColumns).is(true) &&
         !(shape[down] < panelColumns / 2).is(true);
}

void emitTransposition(KernelBuilder &kernels, linalg::GenericOp op) {
  Emitter &b = kernels.rows.emitter();
  Value result = op.getResult(0), source = kernels.rows.bufferOf(op->getOperand(0));
  Axes places = loopsOf(*asTransposition(result));
  Indices steps = kernels.rows.shapeOf(result);
  int64_t down = places.back();
  Index height = steps[down], width = steps.back();
  steps[down] = divideCeil(height, tileRows);
  steps.back() = divideCeil(width, tileColumns);
  Buffer target = kernels.bufferFor(result);
  kernels.launchSerial(steps, kernels.groupBytes(), [&](ArrayRef<Index> step) {
    Indices corner(step), strides = emitStrides(b, source);
    corner[down] = step[down] * tileRows;
    Index count = min(height - corner[down], tileRows), left = corner.pop_back_val() * tileColumns;
    Index offset = 0, stride;
    for (auto [place, own] : llvm::zip_equal(places, strides))
      if (place < std::ssize(corner))
        offset = offset + corner[place] * own;
      else
        stride = own;
    Index columns = min(width - left, tileColumns);
    Buffer tile = allocateScratchBlock(b, {tileColumns / panelColumns, tileRows, panelColumns},
                                       elementTypeOf(source));
    transposeBlock(b, {source, offset + left * stride, stride},
                   Corner::ofPanels(b, tile.value(), 0, 0), columns, count);
    auto copyOut = [&](Index row, Index panel, Index length) {
      Indices position = corner;
      position[down] = corner[down] + row;
      Index start = left + panel * panelColumns;
      writeSpan(b, target.row(position), start, length,
                tile.row({panel, row}).asRow(b, panelColumns).shifted(0 - start, width));
    };
    Index whole = columns / panelColumns, rest = columns % panelColumns;
    emitFor(b, 0, count, [&](Index row) {
      emitFor(b, 0, whole, [&](Index panel) { copyOut(row, panel, panelColumns); });
    });
    emitFor(b, 0, select(rest > 0, count, 0), [&](Index row) { copyOut(row, whole, rest); });
  });
}

void emitTranspositionInBlocks(KernelBuilder &kernels, linalg::GenericOp op) {
  RowBuilder &rows = kernels.rows;
  Emitter &b = rows.emitter();
  Value result = op.getResult(0);
  Axes places = loopsOf(*asTransposition(result));
  Indices steps = rows.shapeOf(result);
  int64_t down = places.pop_back_val();
  // A side has at least a cache line of 128 bytes.
  int64_t side = std::max<int64_t>(128 / elementBytes(elementTypeOf(result)), 32);
  Index height = steps[down], width = steps.back();
  steps[down] = divideCeil(height, side);
  steps.back() = divideCeil(width, side);
  Buffer target = kernels.bufferFor(result);
  kernels.launchInBlocks(steps, kernels.groupBytes(), [&](ArrayRef<Index> step) {
    Index top = step[down] * side, left = step.back() * side;
    Index count = min(height - top, side), columns = min(width - left, side);
    Buffer tile = allocateTile(b, side, side, elementTypeOf(result));
    emitApart(b, columns, side, [&](Index column) {
      Indices index(step), position;
      index.back() = left + column;
      for (int64_t place : places)
        position.push_back(index[place]);
      writeColumn(b, tile, column, count, rows.row(op->getOperand(0), position).shifted(top, side));
    });
    emitApart(b, count, side, [&](Index row) {
      Indices position(step.drop_back());
      position[down] = top + row;
      writeSpan(b, target.row(position), left, columns,
                tile.row(row).asRow(b, side).shifted(0 - left, width));
    });
  });
}

} // namespace sluice
