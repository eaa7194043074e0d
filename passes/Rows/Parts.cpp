#include "Rows/Parts.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"

using namespace mlir;

namespace sluice {

static bool areSame(ArrayRef<Index> choices) {
  return llvm::all_of(choices, [&](Index choice) { return choice.sameAs(choices.front()); });
}

static Values buffersOf(RowBuilder &rows, ValueRange tensors) {
  return llvm::map_to_vector<6>(tensors, [&](Value each) { return rows.bufferOf(each); });
}

Indices startsOf(ArrayRef<Index> sizes) {
  Indices starts;
  Index next = 0;
  for (Index size : sizes)
    starts.push_back(std::exchange(next, next + size));
  return starts;
}

Indices startsAtLaunch(RowBuilder &rows, ArrayRef<Index> sizes) {
  Indices starts;
  rows.atLaunch([&] { starts = startsOf(sizes); });
  return starts;
}

Index pick(Emitter &b, Index part, ArrayRef<Index> choices) {
  if (areSame(choices))
    return choices.front();
  Value picked = PickOp::create(b, part.toValue(b), dynamicSizes(b, choices), staticShape(choices));
  return {b, picked};
}

Index findPart(Emitter &b, Index position, ArrayRef<Index> starts) {
  auto count = static_cast<int64_t>(starts.size());
  int64_t steps = llvm::Log2_64_Ceil(count);
  Values initial = toValues(b, {0, (int64_t(1) << steps) / 2});
  Values found = emitFor(b, 0, steps, 1, initial, [&](Index, ValueRange carried) {
    Index part(b, carried[0]), stride(b, carried[1]);
    Index candidate = min(part + stride, count - 1);
    return toValues(b,
                    {select(pick(b, candidate, starts) <= position, candidate, part), stride / 2});
  });
  return {b, found[0]};
}

Row pickRow(RowBuilder &rows, ValueRange tensors, Index part, ArrayRef<Index> position,
            Index width) {
  Emitter &b = rows.emitter();
  Type elementType = elementTypeOf(tensors.front());
  Values scalars = toValues(b, {part, width}), indices = toValues(b, position);
  Value source = PickRowOp::create(b, MemRefType::get(staticShape(width), storageType(elementType)),
                                   scalars[0], indices, scalars[1], buffersOf(rows, tensors));
  return StoredRow{source, {}, elementType}.asRow(b, width);
}

Value pickBuffer(Emitter &b, Index part, ValueRange buffers) {
  if (llvm::all_equal(buffers))
    return buffers.front();
  auto first = cast<MemRefType>(buffers.front().getType());
  SmallVector<int64_t> shape(first.getShape());
  for (Type type : buffers.getTypes())
    for (auto [shared, own] : llvm::zip(shape, cast<MemRefType>(type).getShape()))
      shared = shared == own ? own : ShapedType::kDynamic;
  return PickBufferOp::create(b, rowStridedType(shape, first.getElementType()), part.toValue(b),
                              buffers);
}

bool canPickBetween(RowBuilder &rows, Value lhs, Value rhs) {
  return lhs == rhs || (lhs && rhs && rows.bufferOf(lhs) && rows.bufferOf(rhs) &&
                        rankOf(lhs) == rankOf(rhs) && elementTypeOf(lhs) == elementTypeOf(rhs));
}

Value pickTensor(RowBuilder &rows, Index part, ArrayRef<Value> tensors) {
  if (llvm::all_equal(tensors))
    return tensors.front();
  Emitter &b = rows.emitter();
  Indices shape = rows.shapeOf(tensors.front());
  for (Value tensor : tensors)
    for (auto [shared, own] : llvm::zip(shape, rows.shapeOf(tensor)))
      if (!shared.sameAs(own))
        shared = Index();
  Value buffer = pickBuffer(b, part, buffersOf(rows, tensors));
  for (auto [axis, extent] : llvm::enumerate(shape))
    if (extent.isUnknown())
      extent = Index(b, memref::getMixedSize(b, b.getLoc(), buffer, static_cast<int64_t>(axis)));
  return rows.standIns.add({part, Values(tensors), buffer, shape});
}

SmallVector<PartClass> classify(size_t count, function_ref<bool(int64_t, int64_t)> areAlike) {
  SmallVector<PartClass> classes;
  for (int64_t part : llvm::seq(static_cast<int64_t>(count))) {
    PartClass *home = llvm::find_if(
        classes, [&](const PartClass &each) { return areAlike(each.members.front(), part); });
    (home == classes.end() ? classes.emplace_back() : *home).members.push_back(part);
  }
  return classes;
}

} // namespace sluice
