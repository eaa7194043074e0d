#include "Support/Emit.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace sluice {

Values emitFor(Emitter &b, Index begin, Index end, Index step, ValueRange initial,
               function_ref<Values(Index, ValueRange)> body) {
  if (std::optional<int64_t> first = begin.constant(), last = end.constant(); first && last) {
    if (*last <= *first)
      return initial;
    if (*last - *first <= step.constant().value_or(1))
      return body(begin, initial);
  }
  Values bounds = toValues(b, {begin, end, step});
  auto loop = scf::ForOp::create(b, bounds[0], bounds[1], bounds[2], initial,
                                 [](OpBuilder &, Location, Value, ValueRange) {});
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToStart(loop.getBody());
  Values next = body(Index(b, loop.getInductionVar()), loop.getRegionIterArgs());
  scf::YieldOp::create(b, next);
  return loop.getResults();
}

void emitFor(Emitter &b, Index begin, Index end, function_ref<void(Index)> body) {
  emitFor(b, begin, end, 1, {}, [&](Index position, ValueRange) {
    body(position);
    return Values();
  });
}

Index emitFold(Emitter &b, Index begin, Index end, Index initial,
               function_ref<Index(Index, Index)> body) {
  return {b, emitFor(b, begin, end, 1, initial.toValue(b), [&](Index step, ValueRange carried) {
            return Values{body(step, Index(b, carried[0])).toValue(b)};
          })[0]};
}

Index emitCountLeading(Emitter &b, Index count, function_ref<Condition(Index)> holds) {
  Index steps = bitLength(b, count);
  return emitFold(b, 0, steps, 0, [&](Index step, Index found) {
    Index candidate = min(found + shiftLeft(b, 1, steps - 1 - step), count);
    return select(holds(candidate - 1), candidate, found);
  });
}

Values emitIf(Emitter &b, Condition condition, function_ref<Values()> ifTrue,
              function_ref<Values()> ifFalse) {
  if (condition.constant())
    return condition.is(true) ? ifTrue() : ifFalse();
  // The bodies are built in place, where they can see what encloses them. Only then are the result
  // types known.
  Value flag = condition.toValue(b);
  auto draft =
      scf::IfOp::create(b, TypeRange(), flag, /*addThenBlock=*/true, /*addElseBlock=*/true);
  Values results;
  for (auto [region, body] : llvm::zip(draft.getRegions(), std::array{ifTrue, ifFalse})) {
    OpBuilder::InsertionGuard guard(b);
    b.setInsertionPointToStart(&region->front());
    results = body();
    scf::YieldOp::create(b, results);
  }
  auto branch = scf::IfOp::create(b, ValueRange(results).getTypes(), flag, /*addThenBlock=*/false,
                                  /*addElseBlock=*/false);
  branch.getThenRegion().takeBody(draft.getThenRegion());
  branch.getElseRegion().takeBody(draft.getElseRegion());
  draft.erase();
  return branch.getResults();
}

void emitBranches(Emitter &b, Condition condition, function_ref<void()> ifTrue,
                  function_ref<void()> ifFalse) {
  auto yieldingNothing = [](function_ref<void()> body) {
    return [body] {
      body();
      return Values();
    };
  };
  emitIf(b, condition, yieldingNothing(ifTrue), yieldingNothing(ifFalse));
}

void emitWhen(Emitter &b, Condition condition, function_ref<void()> body) {
  emitBranches(b, condition, body, [] {});
}

void guardWith(Emitter &b, Condition condition, Operation *op) {
  b.setInsertionPointAfter(op);
  if (condition.is(true))
    return;
  auto branch = scf::IfOp::create(b, condition.toValue(b), /*withElseRegion=*/false);
  op->moveBefore(branch.thenYield());
}

Indices denseStrides(ArrayRef<Index> extents) {
  Indices strides(extents.size(), 1);
  for (size_t axis = extents.size(); axis-- > 1;)
    strides[axis - 1] = strides[axis] * extents[axis];
  return strides;
}

Indices emitStrides(Emitter &b, Value buffer) {
  return toIndices(b,
                   memref::ExtractStridedMetadataOp::create(b, buffer).getConstifiedMixedStrides());
}

Value emitSpanView(Emitter &b, Value buffer, ArrayRef<Index> position, Index start, Index length) {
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

void emitPrefetch(Emitter &b, Value buffer, ValueRange index, CacheLevel level) {
  memref::PrefetchOp::create(b, buffer, index, /*isWrite=*/false, static_cast<uint32_t>(level),
                             /*isDataCache=*/true);
}

void emitRequire(Emitter &b, Condition condition, const Twine &message, ArrayRef<Index> values) {
  if (condition.is(true))
    return;
  Values shown = toValues(b, values);
  RequireOp::create(b, condition.toValue(b), message.str(), shown, ValueRange(), nullptr, nullptr);
}

void emitDivisionGuard(Emitter &b, Operation *op, ValueRange operands) {
  bool isSigned = isa<arith::DivSIOp, arith::RemSIOp, arith::CeilDivSIOp, arith::FloorDivSIOp>(op);
  if (!isSigned && !isa<arith::DivUIOp, arith::RemUIOp, arith::CeilDivUIOp>(op))
    return;
  Type type = operands[0].getType();
  auto differs = [&](Value operand, int64_t number) {
    return Condition(b, b.createOrFold<arith::CmpIOp>(arith::CmpIPredicate::ne, operand,
                                                      emitInteger(b, type, number)));
  };
  emitRequire(b, differs(operands[1], 0), "an integer is divided by 0");
  if (!isSigned)
    return;
  int64_t lowest = llvm::minIntN(bitWidthOf(type));
  emitRequire(b, differs(operands[1], -1) | differs(operands[0], lowest),
              Twine(lowest) + " is divided by -1, which overflows");
}

static Value emitSplat(Emitter &b, Type type, TypedAttr element) {
  if (auto vector = dyn_cast<VectorType>(type))
    element = DenseElementsAttr::get(vector, element);
  return arith::ConstantOp::create(b, element);
}

Value emitFloat(Emitter &b, Type type, double value) {
  return emitSplat(b, type, b.getFloatAttr(getElementTypeOrSelf(type), value));
}

Value emitInteger(Emitter &b, Type type, int64_t value) {
  return emitSplat(b, type, b.getIntegerAttr(getElementTypeOrSelf(type), value));
}

Value emitZero(Emitter &b, Type type) { return arith::ConstantOp::create(b, b.getZeroAttr(type)); }

Value convertFloat(Emitter &b, Value value, Type elementType) {
  Type source = getElementTypeOrSelf(value), target = withElementType(value.getType(), elementType);
  if (source == elementType)
    return value;
  if (source.getIntOrFloatBitWidth() < elementType.getIntOrFloatBitWidth())
    return arith::ExtFOp::create(b, target, value);
  return arith::TruncFOp::create(b, target, value);
}

Value indexToFloat(Emitter &b, Index index, Type type) {
  return b.createOrFold<arith::SIToFPOp>(type, toI64(b, index));
}

Index integerToIndex(Emitter &b, Value integer) {
  if (!integer.getType().isIndex())
    integer = b.createOrFold<arith::IndexCastOp>(b.getIndexType(), integer);
  return {b, integer};
}

Value toI64(Emitter &b, Index index) {
  return b.createOrFold<arith::IndexCastOp>(b.getI64Type(), index.toValue(b));
}

template <typename Op>
static Index emitBitwise(Emitter &b, Index lhs, Index rhs) {
  Values operands = toValues(b, {lhs, rhs});
  return {b, b.createOrFold<Op>(operands[0], operands[1])};
}

Index shiftLeft(Emitter &b, Index value, Index distance) {
  return emitBitwise<arith::ShLIOp>(b, value, distance);
}

Index shiftRight(Emitter &b, Index value, Index distance) {
  return emitBitwise<arith::ShRUIOp>(b, value, distance);
}

Index bitLength(Emitter &b, Index value) {
  return 64 - integerToIndex(b, b.createOrFold<math::CountLeadingZerosOp>(toI64(b, value)));
}

Index lowBits(Emitter &b, Index value, Index powerOfTwo) {
  return emitBitwise<arith::AndIOp>(b, value, powerOfTwo - 1);
}

Type withElementType(Type type, Type elementType) {
  auto vector = dyn_cast<VectorType>(type);
  return vector ? vector.clone(elementType) : elementType;
}

Type withoutSign(Type type) {
  auto integer = dyn_cast<IntegerType>(type);
  return integer ? IntegerType::get(type.getContext(), integer.getWidth()) : type;
}

unsigned bitWidthOf(Type scalarType) {
  return scalarType.isIndex() ? 64 : scalarType.getIntOrFloatBitWidth();
}

int64_t elementBytes(Type elementType) { return llvm::divideCeil(bitWidthOf(elementType), 8); }

} // namespace sluice
