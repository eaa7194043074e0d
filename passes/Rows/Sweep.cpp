#include "Rows/Sweep.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

using namespace mlir;

namespace sluice {
namespace {

Value toStorage(Emitter &b, Value value) {
  Type type = storageType(value.getType());
  return type == value.getType() ? value : arith::ExtUIOp::create(b, type, value);
}

Value viewOfSpan(Emitter &b, Value buffer, ArrayRef<Index> position, Index start, Index length) {
  // Not static offsets: the verifier refuses one at the end of an axis, even for an empty span.
  SmallVector<OpFoldResult> offsets;
  llvm::append_range(offsets, toValues(b, position));
  SmallVector<OpFoldResult> sizes(position.size(), b.getIndexAttr(1));
  SmallVector<OpFoldResult> strides(position.size() + 1, b.getIndexAttr(1));
  offsets.push_back(start.toValue(b));
  sizes.push_back(length.toFoldResult(b));
  auto whole = memref::SubViewOp::inferResultType(cast<MemRefType>(buffer.getType()), offsets,
                                                  sizes, strides);
  auto layout = StridedLayoutAttr::get(b.getContext(), whole.getStridesAndOffset().second, {1});
  auto type = MemRefType::get(whole.getShape().take_back(), whole.getElementType(), layout);
  return memref::SubViewOp::create(b, type, buffer, offsets, sizes, strides);
}

class SweepBuilder {
public:
  SweepBuilder(Emitter &b, Value destination, Index length) : b(b), length(length) {
    bool reduces = rankOf(destination) == 0;
    op = linalg::GenericOp::create(
        b, TypeRange(), ValueRange(), destination,
        reduces ? AffineMap::get(1, 0, b.getContext()) : b.getDimIdentityMap(),
        reduces ? utils::IteratorType::reduction : utils::IteratorType::parallel,
        [](OpBuilder &, Location, ValueRange) {});
  }

  /// `body` gets the step within the sweep and the destination's present value.
  void build(function_ref<Value(Index, Value)> body) {
    OpBuilder::InsertionGuard guard(b);
    b.setInsertionPointToStart(op.getBody());
    step = linalg::IndexOp::create(b, 0);
    Value result = body(Index(b, step), op.getBody()->getArgument(0));
    linalg::YieldOp::create(b, result);
    b.setInsertionPoint(op);
    for (auto load : llvm::make_early_inc_range(op.getBody()->getOps<memref::LoadOp>()))
      raiseToInput(load);
  }

private:
  bool isInvariant(Value value) {
    return !op.getRegion().isAncestor(value.getParentRegion()) || getConstantIntValue(value);
  }

  /// `column - step`, if that is the same at every step.
  std::optional<Index> offsetFromStep(Value column) {
    if (column == step)
      return 0;
    Operation *sum = column.getDefiningOp();
    if (!isa_and_present<arith::AddIOp, arith::SubIOp>(sum))
      return std::nullopt;
    Value moving = sum->getOperand(0), fixed = sum->getOperand(1);
    if (isa<arith::AddIOp>(sum) && isInvariant(moving))
      std::swap(moving, fixed);
    std::optional<Index> offset = isInvariant(fixed) ? offsetFromStep(moving) : std::nullopt;
    if (!offset)
      return std::nullopt;
    return isa<arith::AddIOp>(sum) ? *offset + Index(b, fixed) : *offset - Index(b, fixed);
  }

  /// Makes a load that walks along a row an operand of the sweep.
  void raiseToInput(memref::LoadOp load) {
    ValueRange indices = load.getIndices();
    if (indices.empty() || !isInvariant(load.getMemRef()) ||
        !llvm::all_of(indices.drop_back(), [&](Value index) { return isInvariant(index); }))
      return;
    std::optional<Index> start = offsetFromStep(indices.back());
    if (!start)
      return;
    unsigned number = op.getNumDpsInputs();
    SmallVector<AffineMap> maps = op.getIndexingMapsArray();
    maps.insert(maps.begin(), b.getDimIdentityMap());
    op.getInputsMutable().append(
        viewOfSpan(b, load.getMemRef(), toIndices(b, indices.drop_back()), *start, length));
    op.setIndexingMapsAttr(b.getAffineMapArrayAttr(maps));
    load.replaceAllUsesWith(op.getBody()->insertArgument(number, load.getType(), load.getLoc()));
    load.erase();
  }

  Emitter &b;
  Index length;
  linalg::GenericOp op;
  Value step;
};

} // namespace

Type storageType(Type elementType) {
  return elementType.isInteger(1) ? IntegerType::get(elementType.getContext(), 8) : elementType;
}

Values StoredRow::indicesAt(Emitter &b, Index column) const {
  Values indices = toValues(b, position);
  if (rankOf(buffer) > 0)
    indices.push_back(column.toValue(b));
  return indices;
}

Value StoredRow::load(Emitter &b, Index column) const {
  Value value = memref::LoadOp::create(b, buffer, indicesAt(b, column));
  if (value.getType() == elementType)
    return value;
  return arith::CmpIOp::create(b, arith::CmpIPredicate::ne, value, emitZero(b, value.getType()));
}

void StoredRow::store(Emitter &b, Index column, Value value) const {
  Value stored = toStorage(b, value);
  memref::StoreOp::create(b, stored, buffer, indicesAt(b, column));
}

Row StoredRow::asRow(Emitter &b, Index width) const {
  return {b, width, [&b, stored = *this](Index column) { return stored.load(b, column); },
          Row::Place::InMemory};
}

StoredRow allocateScratch(Emitter &b, Index width, Type elementType) {
  auto type = MemRefType::get(staticShape(width), storageType(elementType));
  return {memref::AllocaOp::create(b, type, dynamicSizes(b, width)), {}, elementType};
}

void writeSpan(Emitter &b, const StoredRow &target, Index start, Index length, const Row &values) {
  if (length.is(0))
    return;
  if (length.is(1))
    return target.store(b, start, values.at(start));
  Value view = viewOfSpan(b, target.buffer, target.position, start, length);
  SweepBuilder(b, view, length).build([&](Index step, Value) {
    return toStorage(b, values.at(step + start));
  });
}

Value reduceRow(Emitter &b, const Row &row, Type totalType,
                function_ref<Value(Value, Value)> step) {
  // Adding -0 changes no bit, so it folds away.
  Value zero = emitFloat(b, totalType, -0.0);
  if (row.width().is(0))
    return zero;
  Value total = memref::AllocaOp::create(b, MemRefType::get({}, totalType));
  memref::StoreOp::create(b, zero, total, ValueRange());
  SweepBuilder(b, total, row.width()).build([&](Index column, Value partial) {
    return step(partial, row.at(column));
  });
  return memref::LoadOp::create(b, total, ValueRange());
}

} // namespace sluice
