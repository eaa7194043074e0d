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

class SweepBuilder {
public:
  SweepBuilder(Emitter &b, ValueRange destinations, Index length) : b(b), length(length) {
    bool reduces = rankOf(destinations.front()) == 0;
    op = linalg::GenericOp::create(
        b, TypeRange(), ValueRange(), destinations,
        SmallVector<AffineMap>(destinations.size(), reduces ? AffineMap::get(1, 0, b.getContext())
                                                            : b.getDimIdentityMap()),
        reduces ? utils::IteratorType::reduction : utils::IteratorType::parallel,
        [](OpBuilder &, Location, ValueRange) {});
  }

  /// `body` gets the step within the sweep and the destinations' present values.
  SweepBuilder &build(function_ref<Values(Index, ValueRange)> body) {
    OpBuilder::InsertionGuard guard(b);
    b.setInsertionPointToStart(op.getBody());
    step = linalg::IndexOp::create(b, 0);
    Values results = body(Index(b, step), op.getBody()->getArguments());
    linalg::YieldOp::create(b, results);
    return *this;
  }

  void raiseLoads() {
    OpBuilder::InsertionGuard guard(b);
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
        emitSpanView(b, load.getMemRef(), toIndices(b, indices.drop_back()), *start, length));
    op.setIndexingMapsAttr(b.getAffineMapArrayAttr(maps));
    load.replaceAllUsesWith(op.getBody()->insertArgument(number, load.getType(), load.getLoc()));
    load.erase();
  }

  Emitter &b;
  Index length;
  linalg::GenericOp op;
  Value step;
};

/// Writes `compute(step)` to each element of some 1-D views.
void writeViews(Emitter &b, ValueRange views, Index length, function_ref<Values(Index)> compute) {
  SweepBuilder(b, views, length)
      .build([&](Index step, ValueRange) {
        return llvm::map_to_vector<6>(compute(step),
                                      [&](Value value) { return toStorage(b, value); });
      })
      .raiseLoads();
}

} // namespace

Type storageType(Type elementType) {
  return elementType.isInteger(1) ? IntegerType::get(elementType.getContext(), 8) : elementType;
}

MemRefType rowStridedType(ArrayRef<int64_t> shape, Type elementType) {
  if (shape.size() < 2)
    return MemRefType::get(shape, storageType(elementType));
  SmallVector<int64_t> strides(shape.size(), ShapedType::kDynamic);
  strides.back() = 1;
  return MemRefType::get(shape, storageType(elementType),
                         StridedLayoutAttr::get(elementType.getContext(), 0, strides));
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
  // A reduction takes its length from a row in memory, and a buffer of rank 0 has none to give.
  return {b, width, [&b, stored = *this](Index column) { return stored.load(b, column); },
          rankOf(buffer) > 0 ? Row::Place::InMemory : Row::Place::Computed};
}

StoredRow Buffer::row(ArrayRef<Index> position) const {
  return {memref, Indices(position), elementTypeOf(memref)};
}

Value Buffer::load(ArrayRef<Index> index) const {
  return memref::LoadOp::create(*b, memref, toValues(*b, index));
}

void Buffer::store(ArrayRef<Index> index, Value value) const {
  memref::StoreOp::create(*b, value, memref, toValues(*b, index));
}

void Buffer::store(ArrayRef<Index> index, Index value) const {
  store(index, b->createOrFold<arith::IndexCastOp>(elementTypeOf(memref), value.toValue(*b)));
}

Index Buffer::takeSlot(ArrayRef<Index> index) const {
  return {*b, TakeSlotOp::create(*b, memref, toValues(*b, index)).getResult()};
}

void Buffer::prefetch(ArrayRef<Index> index) const {
  emitPrefetch(*b, memref, toValues(*b, index), CacheLevel::Second);
}

Buffer allocateScratchBlock(Emitter &b, ArrayRef<Index> extents, Type elementType) {
  auto type = MemRefType::get(staticShape(extents), storageType(elementType));
  return {b, memref::AllocaOp::create(b, type, dynamicSizes(b, extents))};
}

StoredRow allocateScratch(Emitter &b, Index width, Type elementType) {
  return {allocateScratchBlock(b, width, elementType).value(), {}, elementType};
}

void writeSpan(Emitter &b, const StoredRow &target, Index start, Index length, const Row &values) {
  if (length.is(0))
    return;
  if (length.is(1))
    return target.store(b, start, values.at(start));
  Value view = emitSpanView(b, target.buffer, target.position, start, length);
  writeViews(b, view, length, [&](Index step) { return Values{values.at(step + start)}; });
}

void writeColumn(Emitter &b, const Buffer &target, Index column, Index length, const Row &values) {
  if (length.is(0))
    return;
  if (length.is(1))
    return target.store({0, column}, toStorage(b, values.at(0)));
  SmallVector<OpFoldResult> offsets{b.getIndexAttr(0), column.toFoldResult(b)};
  SmallVector<OpFoldResult> sizes{length.toFoldResult(b), b.getIndexAttr(1)};
  SmallVector<OpFoldResult> steps(2, b.getIndexAttr(1));
  auto type = memref::SubViewOp::inferRankReducedResultType(
      staticShape(length), cast<MemRefType>(target.value().getType()), offsets, sizes, steps);
  Value view = memref::SubViewOp::create(b, type, target.value(), offsets, sizes, steps);
  writeViews(b, view, length, [&](Index step) { return Values{values.at(step)}; });
}

void writeSpans(Emitter &b, ArrayRef<StoredRow> targets, Index length,
                function_ref<Values(Index)> compute) {
  if (length.is(0))
    return;
  Values views;
  for (const StoredRow &target : targets)
    views.push_back(emitSpanView(b, target.buffer, target.position, 0, length));
  writeViews(b, views, length, compute);
}

void runByColumns(Emitter &b, const StoredRow &target, Index start, Index length,
                  function_ref<Value(Index)> program) {
  // Its loads stay in place, since they may read what it has stored.
  Value view = emitSpanView(b, target.buffer, target.position, start, length);
  SweepBuilder(b, view, length).build([&](Index step, ValueRange) {
    return Values{program(step)};
  });
}

Reals toReals(Emitter &b, ValueRange values) {
  return llvm::map_to_vector<3>(values, [&](Value value) { return Real(b, value); });
}

Reals reduceColumns(Emitter &b, Index length, ArrayRef<Real> initial,
                    function_ref<Reals(Index, ArrayRef<Real>)> step) {
  if (length.is(0))
    return Reals(initial);
  Values totals;
  for (Real first : initial) {
    totals.push_back(memref::AllocaOp::create(b, MemRefType::get({}, first.type())));
    memref::StoreOp::create(b, first, totals.back(), ValueRange());
  }
  SweepBuilder(b, totals, length)
      .build([&](Index column, ValueRange partials) {
        return llvm::to_vector_of<Value>(step(column, toReals(b, partials)));
      })
      .raiseLoads();
  return llvm::map_to_vector<3>(totals, [&](Value total) { return Buffer(b, total).loadReal({}); });
}

Reals redoUnless(Emitter &b, Condition isGood, ArrayRef<Real> found, function_ref<Reals()> redo) {
  auto redoSeldom = [&] {
    Values again = llvm::to_vector_of<Value>(redo());
    if (!isGood.constant())
      b.getInsertionBlock()->walk([&](Operation *op) {
        if (isa<linalg::GenericOp, scf::ForOp>(op))
          op->setAttr(seldomAttrName, b.getUnitAttr());
      });
    return again;
  };
  return toReals(b,
                 emitIf(b, isGood, [&] { return llvm::to_vector_of<Value>(found); }, redoSeldom));
}

Real sumColumns(Emitter &b, Index length, Type type, function_ref<Real(Index, Real)> step) {
  return reduceColumns(
      b, length, Real::emptySum(b, type),
      [&](Index column, ArrayRef<Real> totals) { return Reals{step(column, totals[0])}; })[0];
}

} // namespace sluice
