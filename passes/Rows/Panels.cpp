#include "Rows/Panels.h"
#include "Support/Sums.h"

using namespace mlir;

namespace sluice {

static Indices after(ArrayRef<Index> batch, ArrayRef<Index> rest) {
  return llvm::to_vector_of<Index, 4>(llvm::concat<const Index>(batch, rest));
}

Corner Corner::ofRows(Emitter &b, Value buffer, ArrayRef<Index> index) {
  Indices strides = emitStrides(b, buffer);
  Index offset = 0;
  for (auto [position, stride] : llvm::zip_equal(index, strides))
    offset = offset + position * stride;
  return {buffer, offset, strides.end()[-2]};
}

Corner Corner::ofPanels(Emitter &b, Value buffer, Index panel, Index row) {
  Index stride = emitStrides(b, buffer).front();
  return {buffer, panel * stride + row * panelColumns, stride, panelColumns};
}

static Values operandsOf(Emitter &b, ArrayRef<Corner> corners, ArrayRef<Index> sizes) {
  Values operands;
  for (const Corner &corner : corners)
    operands.append({corner.buffer, corner.offset.toValue(b), corner.stride.toValue(b)});
  operands.append(toValues(b, sizes));
  return operands;
}

void multiplyBlock(Emitter &b, const Corner &lhs, const Corner &rhs, const Corner &sums, Index rows,
                   Index depth, Index panels, Condition adds, const Corner &ahead) {
  Values operands =
      operandsOf(b, {lhs, rhs, sums, ahead}, {lhs.step, rhs.step, ahead.step, rows, depth, panels});
  operands.push_back(adds.toValue(b));
  MultiplyBlockOp::create(b, TypeRange(), operands);
}

void transposeBlock(Emitter &b, const Corner &source, const Corner &panels, Index rows,
                    Index depth) {
  TransposeBlockOp::create(b, TypeRange(), operandsOf(b, {source, panels}, {rows, depth}));
}

void copyRow(RowBuilder &rows, Value tensor, ArrayRef<Index> position, const StoredRow &target) {
  Emitter &b = rows.emitter();
  rows.spans(tensor, position, [&](Index start, Index length, const Row &values) {
    writeSpan(b, target, start, length, {b, values.width(), [&](Index column) {
                                           Value element = values.at(column);
                                           return isa<FloatType>(element.getType())
                                                      ? convertFloat(b, element, target.elementType)
                                                      : element;
                                         }});
  });
}

RightSide::RightSide(RowBuilder &rows, Value tensor, bool isTransposed,
                     std::optional<int64_t> packedColumns)
    : rows(rows), b(rows.emitter()), tensor(tensor), isTransposed(isTransposed),
      isPacked(packedColumns) {
  Indices shape = rows.shapeOf(tensor);
  depth = shape.end()[isTransposed ? -1 : -2];
  width = isPacked ? Index(*packedColumns) : shape.end()[isTransposed ? -2 : -1];
  groups = divideCeil(width, groupColumns);
  // Chunks of one depth let each prefetch all of the next.
  chunks = max(divideCeil(depth, maxChainLength), 1);
  chunkDepth = divideCeil(depth, chunks);
}

void RightSide::packColumns(ArrayRef<Index> batch, Index group, Index chunk,
                            const Corner &target) const {
  Index first = group * groupColumns, start = chunk * chunkDepth, count = columnsIn(group),
        length = depthOf(chunk);
  if (Value buffer = rows.bufferOf(tensor))
    return transposeBlock(b, Corner::ofRows(b, buffer, after(batch, {first, start})), target, count,
                          length);
  Buffer computed = allocateScratchBlock(b, {groupColumns, chunkDepth}, elementTypeOf(tensor));
  emitFor(b, 0, count, [&](Index column) {
    Row source = rows.row(tensor, after(batch, first + column));
    writeSpan(b, computed.row(column), 0, length, source.shifted(start, length));
  });
  transposeBlock(b, Corner::ofRows(b, computed.value(), {0, 0}), target, count, length);
}

void RightSide::pack(ArrayRef<Index> batch, Index group, Index chunk, const Buffer &target,
                     Index firstPanel, Index firstRow) const {
  if (isTransposed)
    return packColumns(batch, group, chunk,
                       Corner::ofPanels(b, target.value(), firstPanel, firstRow));
  Index count = columnsIn(group), whole = count / panelColumns;
  Index rest = width.constant() ? width % panelColumns : count % panelColumns;
  Condition hasRest = (rest > 0) & (whole * panelColumns < count);
  emitFor(b, 0, depthOf(chunk), [&](Index row) {
    Row source = rows.row(tensor, after(batch, chunk * chunkDepth + row));
    auto place = [&](Index panel) { return target.row({firstPanel + panel, firstRow + row}); };
    auto copy = [&](Index panel, Index length) {
      writeSpan(b, place(panel), 0, length,
                source.shifted(group * groupColumns + panel * panelColumns, panelColumns));
    };
    emitFor(b, 0, whole, [&](Index panel) { copy(panel, panelColumns); });
    emitWhen(b, hasRest, [&] {
      // Whatever the memory held might be subnormal, and slow to multiply.
      writeSpan(b, place(whole), 0, panelColumns,
                Row::splat(b, panelColumns, emitZero(b, elementTypeOf(tensor))));
      copy(whole, rest);
    });
  });
}

std::pair<Corner, Corner> RightSide::fetch(ArrayRef<Index> batch, Index group, Index chunk) const {
  Value buffer = rows.bufferOf(tensor);
  Condition isLast = equal(chunk + 1, chunks);
  Index nextGroup = select(isLast, group + 1, group),
        nextRow = select(isLast, 0, (chunk + 1) * chunkDepth);
  if (isPacked)
    return {Corner::ofPanels(b, buffer, group * groupPanels, chunk * chunkDepth),
            Corner::ofPanels(b, buffer, nextGroup * groupPanels, nextRow)};
  Buffer scratch =
      allocateScratchBlock(b, {groupPanels, chunkDepth, panelColumns}, elementTypeOf(tensor));
  pack(batch, group, chunk, scratch, 0, 0);
  Corner panels = Corner::ofPanels(b, scratch.value(), 0, 0);
  if (!buffer)
    return {panels, panels};
  if (!isTransposed)
    return {
        panels,
        Corner::ofRows(b, buffer, after(batch, {nextRow, nextGroup * groupColumns})).asPanels()};
  // The rows behind the next group's panels lie end to end. Each chunk prefetches a share of them.
  Corner next = Corner::ofRows(b, buffer, after(batch, {(group + 1) * groupColumns, 0}));
  return {panels,
          {buffer, next.offset + chunk * chunkDepth * panelColumns, next.stride * panelColumns,
           panelColumns}};
}

Row RightSide::keepColumn(ArrayRef<Index> batch) const {
  Row column =
      isTransposed
          ? rows.row(tensor, after(batch, Index(0)))
          : Row(b, depth, [&](Index row) { return rows.element(tensor, after(batch, {row, 0})); });
  return rows.keep(column, elementTypeOf(tensor));
}

} // namespace sluice
