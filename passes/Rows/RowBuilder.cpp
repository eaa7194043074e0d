#include "Rows/RowBuilder.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;

namespace sluice {

Indices RowBuilder::shapeOf(Value tensor) {
  const StandIns::Tensor *picked = standIns.find(tensor);
  return picked ? picked->shape : shapes.shapeOf(tensor);
}

std::string RowBuilder::nameOf(Operand operand) {
  const StandIns::Tensor *picked = standIns.find(operand.value);
  if (!picked)
    return shapes.nameOf(operand);
  std::vector<std::string> names;
  for (Value choice : picked->choices)
    names.push_back(shapes.nameOf({choice, operand.role}));
  return standIns.addName(picked->number, names);
}

Index RowBuilder::widthOf(Value tensor) {
  return rankOf(tensor) == 0 ? Index(1) : shapeOf(tensor).back();
}

Index RowBuilder::bytesOf(Value tensor) {
  Indices factors = shapeOf(tensor);
  factors.emplace_back(elementBytes(elementTypeOf(tensor)));
  return saturatingProduct(factors);
}

Index RowBuilder::usedPartOf(Index extent) {
  auto room = extent.constant() ? nullptr : extent.toValue(b).getDefiningOp<TokenRoomOp>();
  if (!room)
    return extent;
  Value offsets = room.getOffsets();
  return clamp(integer(offsets, widthOf(offsets) - 1), 0, extent);
}

Value RowBuilder::bufferOf(Value tensor) const {
  if (Value buffer = buffers.lookup(tensor))
    return buffer;
  if (const StandIns::Tensor *picked = standIns.find(tensor))
    return picked->buffer;
  auto cast = tensor.getDefiningOp<tensor::CastOp>();
  return cast ? bufferOf(cast.getSource()) : nullptr;
}

void RowBuilder::atLaunch(function_ref<void()> emit) {
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPoint(launch);
  emit();
}

const Rows *RowBuilder::findEmitted(Operation *op, ArrayRef<Index> position) {
  // The latest first, as `keptRow` may have improved on an earlier one.
  for (const EmittedRows &earlier : llvm::reverse(emitted[op]))
    if (isInScope(b, earlier.block) &&
        llvm::equal(earlier.position, position, std::mem_fn(&Index::sameAs)))
      return &earlier.rows;
  return nullptr;
}

Row RowBuilder::row(Value tensor, ArrayRef<Index> position) {
  if (Value buffer = bufferOf(tensor))
    return StoredRow{buffer, Indices(position), elementTypeOf(tensor)}.asRow(b, widthOf(tensor));
  auto result = cast<OpResult>(tensor);
  Operation *op = result.getOwner();
  if (const Rows *earlier = findEmitted(op, position))
    return (*earlier)[result.getResultNumber()];

  LocationScope scope(b, op->getLoc());
  return remember(op, position,
                  cast<RowOpInterface>(op).emitRows(*this, position))[result.getResultNumber()];
}

const Rows &RowBuilder::remember(Operation *op, ArrayRef<Index> position, Rows rows) {
  if (op->hasAttr(GroupOp::keepAttrName))
    for (auto [each, row] : llvm::zip(op->getResults(), rows))
      if (!isPerRowResult(each))
        row = keep(row, elementTypeOf(each));
  return emitted[op].emplace_back(Indices(position), rows, b.getInsertionBlock()).rows;
}

void RowBuilder::provide(Operation *op, ArrayRef<Index> position, const Row &row) {
  remember(op, position, {row});
}

Row RowBuilder::keep(const Row &row, Type elementType, std::optional<Index> length) {
  if (row.isInMemory())
    return row;
  StoredRow scratch = allocateScratch(b, row.width(), elementType);
  writeSpan(b, scratch, 0, length.value_or(row.width()), row);
  return scratch.asRow(b, row.width());
}

Row RowBuilder::keptRow(Value tensor, ArrayRef<Index> position) {
  Row computed = row(tensor, position);
  if (computed.isInMemory())
    return computed;
  auto result = cast<OpResult>(tensor);
  Rows rows = *findEmitted(result.getOwner(), position);
  Row kept = rows[result.getResultNumber()] = keep(computed, elementTypeOf(tensor));
  emitted[result.getOwner()].push_back({Indices(position), rows, b.getInsertionBlock()});
  return kept;
}

Row RowBuilder::keepSpans(Value result, ArrayRef<Index> position) {
  Index width = widthOf(result);
  StoredRow scratch = allocateScratch(b, width, elementTypeOf(result));
  result.getDefiningOp<RowOpInterface>().emitSpans(
      *this, position, [&](Index start, Index length, const Row &values) {
        writeSpan(b, scratch, start, length, values);
      });
  return scratch.asRow(b, width);
}

Row RowBuilder::joinRows(Value tensor, ArrayRef<Index> start, ArrayRef<Index> extents) {
  Index count, width = widthOf(tensor), length;
  atLaunch([&] {
    count = select(width > 0, saturatingProduct(extents), 0);
    length = saturatingProduct({count, width});
  });
  if (count.is(1))
    return keptRow(tensor, start);
  StoredRow scratch = allocateScratch(b, length, elementTypeOf(tensor));
  Block *outer = b.getInsertionBlock();
  emitFor(b, 0, count, [&](Index number) {
    if (bufferOf(tensor) && b.getInsertionBlock() != outer)
      b.getInsertionBlock()->getParentOp()->setAttr(joinedAxesAttrName,
                                                    b.getI64IntegerAttr(std::ssize(extents)));
    Indices position(start);
    for (auto [index, step] : llvm::zip(MutableArrayRef(position).take_back(extents.size()),
                                        delinearize(number, extents)))
      index = index + step;
    Index offset = number * width;
    writeSpan(b, scratch, offset, width, row(tensor, position).shifted(0 - offset, length));
  });
  return scratch.asRow(b, length);
}

Value RowBuilder::element(Value tensor, ArrayRef<Index> index) {
  if (index.empty() || (!bufferOf(tensor) && isPerRowResult(tensor)))
    return row(tensor, index).at(0);
  return row(tensor, index.drop_back()).at(index.back());
}

void RowBuilder::requireInRange(Value tensor, size_t axis, Index position) {
  Index extent = shapeOf(tensor)[axis];
  emitRequire(b, inRange(position, extent),
              "index {} is read along dimension " + Twine(axis) + " of " +
                  nameOf({tensor, "tensor"}) + ", which has {} elements",
              {position, extent});
}

Value RowBuilder::checkedElement(Value tensor, ArrayRef<Index> index) {
  for (auto [axis, position] : llvm::enumerate(index))
    requireInRange(tensor, axis, position);
  return element(tensor, index);
}

bool RowBuilder::comesInSpans(Value tensor) {
  // A row with several readers is better assembled once in scratch than produced again for each.
  return !bufferOf(tensor) && tensor.hasOneUse() &&
         !tensor.getDefiningOp()->hasAttr(GroupOp::hoistAttrName) &&
         tensor.getDefiningOp<RowOpInterface>().comesInSpans(*this);
}

void RowBuilder::spans(Value tensor, ArrayRef<Index> position, SpanSink sink) {
  if (comesInSpans(tensor)) {
    LocationScope scope(b, tensor.getLoc());
    return tensor.getDefiningOp<RowOpInterface>().emitSpans(*this, position, sink);
  }
  Row whole = row(tensor, position);
  sink(0, whole.width(), whole);
}

} // namespace sluice
