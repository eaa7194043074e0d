#include "Gpu/Team.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;

namespace sluice {

/// For a value of 0 or more.
static Index ceilToPowerOfTwo(Emitter &b, Index value) {
  return shiftLeft(b, 1, bitLength(b, max(value, 1) - 1));
}

Index emitTeamSize(Emitter &b, Index width, int64_t lanes, int64_t stepVectors, Index most) {
  // Eight vectors are one cache line.
  constexpr int64_t fewest = 8;
  Index vectors = width / lanes, wanted = (vectors + (stepVectors - 1)) / stepVectors;
  return ceilToPowerOfTwo(b, min(max(wanted, min(vectors + width % lanes, fewest)), most));
}

template <typename Op>
static Index read(Emitter &b, gpu::Dimension dimension) {
  // A bound that the hardware keeps anyway, but LLVM is not told.
  int64_t bound = std::is_same_v<Op, gpu::ThreadIdOp> ? 1024 : (int64_t(1) << 31) - 1;
  return {b, Op::create(b, dimension, b.getIndexAttr(bound)).getResult()};
}

Index emitBlockNumber(Emitter &b) {
  Index row = read<gpu::BlockIdOp>(b, gpu::Dimension::y);
  Index first = row * read<gpu::GridDimOp>(b, gpu::Dimension::x);
  return first + read<gpu::BlockIdOp>(b, gpu::Dimension::x);
}

Value allocateShared(Emitter &b, int64_t count, Type elementType) {
  auto shared = gpu::AddressSpaceAttr::get(b.getContext(), gpu::AddressSpace::Workgroup);
  return memref::AllocaOp::create(
      b, MemRefType::get(count, elementType, MemRefLayoutAttrInterface(), shared));
}

static Value toI32(Emitter &b, Index index) {
  return b.createOrFold<arith::IndexCastOp>(b.getI32Type(), index.toValue(b));
}

Team::Team(Emitter &b, KernelOp kernel)
    : b(b), threads(b, kernel.getThreads()[0]), blockThreads(b, kernel.getThreads()[1]),
      threadInBlock(read<gpu::ThreadIdOp>(b, gpu::Dimension::x)) {
  bool isCooperative = cast<GpuScheduleAttr>(kernel.getScheduleAttr()).getCooperative();
  // The mask changes no value. It shows LLVM and ptxas that the size is small, so that a column
  // index takes one register and not two.
  if (isCooperative)
    threads = lowBits(b, threads, 2 * maxBlockThreads);
  bool fitsBlock = isCooperative || (threads <= blockThreads).is(true);
  place = lowBits(b, fitsBlock ? threadInBlock : emitThreadInGrid(), threads);
}

Index Team::emitThreadInGrid() const { return emitBlockNumber(b) * blockThreads + threadInBlock; }

Index Team::divideBySize(Index count) const {
  if (threads.constant())
    return count / threads;
  Value shift = math::CountTrailingZerosOp::create(b, toI64(b, threads));
  return shiftRight(b, count, integerToIndex(b, shift));
}

Team Team::emitPart(Index size) const {
  Team part = *this;
  part.threads = size;
  part.place = lowBits(b, place, size);
  return part;
}

Index Team::emitNumber() const { return divideBySize(emitThreadInGrid()); }

Index Team::emitCount() const {
  Index blocks =
      read<gpu::GridDimOp>(b, gpu::Dimension::x) * read<gpu::GridDimOp>(b, gpu::Dimension::y);
  return divideBySize(blocks * blockThreads);
}

/// The members that are in this thread's warp.
Value Team::emitWarpMask() const {
  Index inWarp = min(threads, warpThreads);
  if (inWarp.is(warpThreads))
    return emitInteger(b, b.getI32Type(), -1);
  Index firstLane = lowBits(b, threadInBlock, warpThreads) - lowBits(b, threadInBlock, inWarp);
  return toI32(b, shiftLeft(b, shiftLeft(b, 1, inWarp) - 1, firstLane));
}

void Team::emitBarrier() const {
  if (threads.is(1))
    return;
  emitBranches(
      b, threads > warpThreads, [&] { gpu::BarrierOp::create(b); },
      [&] { NVVM::SyncWarpOp::create(b, emitWarpMask()); });
}

void Team::emitTranspose(Value vector, Value stage, function_ref<void(Value, Index)> use) const {
  auto type = cast<VectorType>(vector.getType());
  int64_t lanes = type.getNumElements();
  Index inWarp = min(threads, warpThreads), lane = lowBits(b, threadInBlock, inWarp);
  Index own = threadInBlock * lanes;
  vector::StoreOp::create(b, vector, stage, own.toValue(b))
      .setAlignment(std::min<int64_t>(lanes * elementBytes(type.getElementType()), 16));
  NVVM::SyncWarpOp::create(b, emitWarpMask());
  for (int64_t turn = 0; turn < lanes; ++turn) {
    Index distance = inWarp * turn - lane * (lanes - 1);
    use(memref::LoadOp::create(b, stage, (own + distance).toValue(b)), distance);
  }
  NVVM::SyncWarpOp::create(b, emitWarpMask());
}

/// Uses NVVM's shuffle, since `gpu.shuffle` cannot name a part of a warp other than its first
/// lanes.
Value Team::emitShuffle(Value value, Index lane, bool isButterfly) const {
  Type word = b.getI32Type(), type = value.getType();
  Value mask = emitWarpMask(), source = toI32(b, lane);
  auto move = [&](Value bits) -> Value {
    return NVVM::ShflOp::create(b, word, mask, bits, source, emitInteger(b, word, warpThreads - 1),
                                isButterfly ? NVVM::ShflKind::bfly : NVVM::ShflKind::idx, nullptr);
  };
  Type integer = b.getIntegerType(bitWidthOf(type));
  Value bits = arith::BitcastOp::create(b, integer, value);
  if (integer == word) {
    bits = move(bits);
  } else if (bitWidthOf(type) < 32) {
    bits = arith::TruncIOp::create(b, integer, move(arith::ExtUIOp::create(b, word, bits)));
  } else {
    auto moveLow = [&](Value wide) -> Value {
      return arith::ExtUIOp::create(b, integer, move(arith::TruncIOp::create(b, word, wide)));
    };
    Value half = emitInteger(b, integer, 32), low = moveLow(bits);
    Value high = moveLow(arith::ShRUIOp::create(b, bits, half));
    bits = arith::OrIOp::create(b, low, arith::ShLIOp::create(b, high, half));
  }
  return arith::BitcastOp::create(b, type, bits);
}

/// Merges within each run of `count` lanes, or over the warp if that is less.
Values Team::emitButterfly(Values partials, Index count, Merge merge) const {
  for (int64_t distance = 1; distance < warpThreads; distance *= 2)
    partials = emitIf(
        b, count > distance,
        [&] {
          return merge(partials, llvm::map_to_vector(partials, [&](Value partial) {
                         return emitShuffle(partial, distance, /*isButterfly=*/true);
                       }));
        },
        [&] { return partials; });
  return partials;
}

/// What the first lane of another warp of the block has for `value`.
Value Team::emitExchange(Value value, Index sourceWarp) const {
  int64_t warps = threads.constant().value_or(maxBlockThreads) / warpThreads;
  Value slots = allocateShared(b, warps, value.getType());
  emitBranches(
      b, equal(lowBits(b, threadInBlock, warpThreads), 0),
      [&] { memref::StoreOp::create(b, value, slots, (threadInBlock / warpThreads).toValue(b)); },
      [] {});
  gpu::BarrierOp::create(b);
  Value result = memref::LoadOp::create(b, slots, sourceWarp.toValue(b));
  // The next row may write the slots again.
  gpu::BarrierOp::create(b);
  return result;
}

Values Team::emitMerge(ValueRange partials, Merge merge) const {
  Values inWarp = emitButterfly(partials, threads, merge);
  return emitIf(
      b, threads > warpThreads,
      [&] {
        Index warps = threads / warpThreads;
        Values ofWarps = llvm::map_to_vector<6>(inWarp, [&](Value total) {
          return emitExchange(total, lowBits(b, threadInBlock, warps));
        });
        return emitButterfly(ofWarps, warps, merge);
      },
      [&] { return inWarp; });
}

Value Team::emitFromFirst(Value value) const {
  if (threads.is(1))
    return value;
  return emitIf(
      b, threads > warpThreads, [&] { return Values{emitExchange(value, 0)}; },
      [&] {
        Index first = lowBits(b, threadInBlock, warpThreads) - place;
        return Values{emitShuffle(value, first, /*isButterfly=*/false)};
      })[0];
}

Index Team::emitFromMember(Index value, Index member) const {
  return integerToIndex(b, emitShuffle(toI64(b, value), member, /*isButterfly=*/false));
}

Index Team::emitRunningTotal(Index term) const {
  for (int64_t distance = 1; distance < warpThreads; distance *= 2) {
    Index earlier = emitFromMember(term, lowBits(b, place - distance, warpThreads));
    term = term + select(place >= distance, earlier, 0);
  }
  return term;
}

std::pair<Index, Index> Team::emitCountOfEqual(Index key) const {
  Value mask = emitWarpMask();
  Value equals =
      NVVM::MatchSyncOp::create(b, b.getI32Type(), mask, toI32(b, key), NVVM::MatchSyncKind::any);
  Value earlier = arith::AndIOp::create(b, equals, toI32(b, shiftLeft(b, 1, place) - 1));
  Index before = integerToIndex(b, math::CtPopOp::create(b, earlier));
  return {before, integerToIndex(b, math::CtPopOp::create(b, equals))};
}

} // namespace sluice
