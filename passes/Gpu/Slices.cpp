#include "Gpu/Slices.h"
#include "Gpu/Accesses.h"
#include "Gpu/Team.h"

#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;

namespace sluice {
namespace {

int64_t bytesOf(Value buffer) { return elementBytes(elementTypeOf(buffer)); }

/// Columns in one access.
int64_t accessLanes(Value buffer, int64_t lanes) {
  return std::min(lanes, accessBytes / bytesOf(buffer));
}

Indices leadingStrides(Emitter &b, Value buffer) {
  if (rankOf(buffer) < 2)
    return {};
  Indices strides =
      toIndices(b, memref::ExtractStridedMetadataOp::create(b, buffer).getConstifiedMixedStrides());
  strides.pop_back();
  return strides;
}

/// The address in elements, as far as alignment goes. Scratch always starts aligned.
Index emitElementAddress(Emitter &b, const Place &place) {
  Index address = place.column;
  if (!rootOf(place.buffer).getDefiningOp<memref::AllocaOp>()) {
    Index base(b, memref::ExtractAlignedPointerAsIndexOp::create(b, place.buffer).getResult());
    address = address + base / bytesOf(place.buffer);
  }
  for (auto [index, stride] : llvm::zip(place.position, leadingStrides(b, place.buffer)))
    address = address + Index(b, index) * stride;
  return address;
}

} // namespace

Value loadSlice(Emitter &b, const Slice &slice, const Place &place, bool isAligned) {
  int64_t lanes = slice.piece.lanes;
  auto type = VectorType::get(lanes, elementTypeOf(place.buffer));
  auto load = [&]() -> Values {
    if (isAligned && lanes > 1) {
      auto wide = vector::LoadOp::create(b, type, place.buffer, place.indices(b));
      wide.setAlignment(accessLanes(place.buffer, lanes) * bytesOf(place.buffer));
      return {wide};
    }
    Values elements;
    for (int64_t lane = 0; lane < lanes; ++lane)
      elements.push_back(memref::LoadOp::create(b, place.buffer, (place + lane).indices(b)));
    return {vector::FromElementsOp::create(b, type, elements)};
  };
  return emitIf(b, slice.isActive, load, [&] { return Values{emitZero(b, type)}; })[0];
}

Value loadInParts(Emitter &b, const Slice &slice, const Place &place, int64_t part) {
  int64_t lanes = slice.piece.lanes;
  if (lanes <= part)
    return loadSlice(b, slice, place, /*isAligned=*/true);
  Slice half = slice;
  half.piece.lanes = lanes / 2;
  Value low = loadInParts(b, half, place, part),
        high = loadInParts(b, half, place + lanes / 2, part);
  return vector::ShuffleOp::create(b, low, high, llvm::to_vector(llvm::seq(lanes)));
}

bool isTrailerLoad(Operation *op) {
  auto load = dyn_cast<vector::LoadOp>(op);
  return load && !load.getAlignment();
}

void storeSlice(Emitter &b, const Slice &slice, const Place &place, Value value, bool isAligned) {
  int64_t lanes = slice.piece.lanes;
  auto store = [&] {
    if (isAligned && lanes > 1)
      return vector::StoreOp::create(b, value, place.buffer, place.indices(b))
          .setAlignment(accessLanes(place.buffer, lanes) * bytesOf(place.buffer));
    for (int64_t lane = 0; lane < lanes; ++lane) {
      Value element = vector::ExtractOp::create(b, value, lane);
      memref::StoreOp::create(b, element, place.buffer, (place + lane).indices(b));
    }
  };
  emitBranches(b, slice.isActive, store, [] {});
}

Index emitColumnsToAlignment(Emitter &b, const Place &place, int64_t lanes) {
  return lowBits(b, 0 - emitElementAddress(b, place), accessLanes(place.buffer, lanes));
}

Condition emitIsAligned(Emitter &b, const Place &place, int64_t lanes) {
  return equal(lowBits(b, emitElementAddress(b, place), accessLanes(place.buffer, lanes)), 0);
}

Condition emitRowsAreAligned(Emitter &b, Value buffer, Index column, int64_t lanes) {
  Condition isAligned = emitIsAligned(b, {buffer, {}, column}, lanes);
  for (Index stride : leadingStrides(b, buffer))
    isAligned = isAligned & equal(lowBits(b, stride, accessLanes(buffer, lanes)), 0);
  return isAligned;
}

} // namespace sluice
