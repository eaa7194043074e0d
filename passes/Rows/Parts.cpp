#include "Rows/Parts.h"

using namespace mlir;

namespace sluice {

Indices Parts::startsOf(ArrayRef<Index> sizes) const {
  Indices starts;
  rows.atLaunch([&] {
    Index next = 0;
    for (Index size : sizes)
      starts.push_back(std::exchange(next, next + size));
  });
  return starts;
}

Index Parts::pick(Index part, ArrayRef<Index> choices) const {
  if (llvm::all_of(choices, [&](Index choice) { return choice.sameAs(choices.front()); }))
    return choices.front();
  Value picked = PickOp::create(b, part.toValue(b), dynamicSizes(b, choices), staticShape(choices));
  return {b, picked};
}

Index Parts::find(Index position, ArrayRef<Index> starts) const {
  auto count = static_cast<int64_t>(starts.size());
  int64_t steps = llvm::Log2_64_Ceil(count);
  Values initial = toValues(b, {0, (int64_t(1) << steps) / 2});
  Values found = emitFor(b, 0, steps, 1, initial, [&](Index, ValueRange carried) {
    Index part(b, carried[0]), stride(b, carried[1]);
    Index candidate = min(part + stride, count - 1);
    return toValues(b, {select(pick(candidate, starts) <= position, candidate, part), stride / 2});
  });
  return {b, found[0]};
}

Row Parts::row(Index part, ArrayRef<Index> position, Index width) const {
  Type elementType = elementTypeOf(tensors.front());
  auto buffers = llvm::map_to_vector(tensors, [&](Value each) { return rows.bufferOf(each); });
  Values scalars = toValues(b, {part, width}), indices = toValues(b, position);
  Value source = PickRowOp::create(b, MemRefType::get(staticShape(width), storageType(elementType)),
                                   scalars[0], indices, scalars[1], buffers);
  return StoredRow{source, {}, elementType}.asRow(b, width);
}

} // namespace sluice
