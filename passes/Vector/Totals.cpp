#include "Vector/Totals.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;

namespace sluice {

std::optional<Totals> Totals::of(linalg::GenericOp sweep) {
  Totals totals;
  for (auto [destination, total, yielded] :
       llvm::zip(sweep.getOutputs(), sweep.getRegionOutputArgs(),
                 sweep.getBody()->getTerminator()->getOperands())) {
    if (rankOf(destination) != 0)
      continue;
    Operation *step = yielded.getDefiningOp();
    if (!total.hasOneUse() || *total.user_begin() != step)
      return std::nullopt;
    auto fma = dyn_cast<math::FmaOp>(step);
    if (!isa<arith::AddFOp, arith::MaximumFOp>(step) && !(fma && fma.getC() == total))
      return std::nullopt;
    totals.reductions.push_back({destination, isa<arith::MaximumFOp>(step)});
  }
  return totals;
}

Value Totals::Reduction::merge(Emitter &b, Value lhs, Value rhs) const {
  if (isMaximum)
    return b.createOrFold<arith::MaximumFOp>(lhs, rhs);
  return b.createOrFold<arith::AddFOp>(lhs, rhs);
}

Value Totals::emitIdentity(Emitter &b, size_t number, Type type) const {
  // Adding -0 changes no bit, so a part of the tree that is known to be empty folds away.
  return emitFloat(b, type,
                   reductions[number].isMaximum ? -std::numeric_limits<double>::infinity() : -0.0);
}

Values Totals::emitIdentities(Emitter &b, ArrayRef<Piece> pieces) const {
  Values identities;
  for (auto [number, reduction] : llvm::enumerate(reductions))
    for (Piece piece : pieces)
      identities.push_back(emitIdentity(
          b, number, VectorType::get(piece.lanes, elementTypeOf(reduction.destination))));
  return identities;
}

void Totals::emitChunks(Emitter &b, Index length, ValueRange destinations,
                        function_ref<Values(Index)> emitChunk) const {
  Values merged;
  for (auto [number, reduction] : llvm::enumerate(reductions))
    merged.push_back(emitIdentity(b, number,
                                  reduction.isMaximum || (length <= chunkColumns).is(true)
                                      ? elementTypeOf(reduction.destination)
                                      : b.getF64Type()));
  merged = emitFor(b, 0, length, chunkColumns, merged, [&](Index first, ValueRange before) {
    Values found = emitChunk(first);
    for (auto [own, earlier] : llvm::zip_equal(found, before))
      own = convertFloat(b, own, earlier.getType());
    return emitMerge(b, before, found);
  });
  for (auto [reduction, total, destination] : llvm::zip_equal(reductions, merged, destinations))
    reduction.mergeInto(b, destination, convertFloat(b, total, elementTypeOf(destination)));
}

Values Totals::emitMerge(Emitter &b, ValueRange lhs, ValueRange rhs) const {
  Values merged;
  for (auto [number, left, right] : llvm::enumerate(lhs, rhs))
    merged.push_back(reductions[number * reductions.size() / lhs.size()].merge(b, left, right));
  return merged;
}

Values Totals::emitFold(Emitter &b, ValueRange partials, int64_t columns) const {
  Values folded;
  for (auto [number, reduction] : llvm::enumerate(reductions)) {
    size_t count = partials.size() / reductions.size();
    Values vectors = partials.slice(number * count, count);
    int64_t lanes = cast<VectorType>(vectors.front().getType()).getNumElements();
    while (count > 1 && static_cast<int64_t>(count) * lanes > columns) {
      count /= 2;
      for (size_t piece = 0; piece < count; ++piece)
        vectors[piece] = reduction.merge(b, vectors[piece], vectors[piece + count]);
    }
    Value &total = vectors.front();
    for (int64_t half = lanes / 2; half >= columns; half /= 2) {
      auto halfFrom = [&](int64_t first) {
        return b.createOrFold<vector::ShuffleOp>(
            total, total, llvm::to_vector(llvm::seq<int64_t>(first, first + half)));
      };
      Value lower = halfFrom(0), upper = halfFrom(half);
      total = reduction.merge(b, lower, upper);
    }
    folded.append(vectors.begin(), vectors.begin() + count);
  }
  return folded;
}

void Totals::Reduction::mergeInto(Emitter &b, Value buffer, Value total) const {
  Value initial = memref::LoadOp::create(b, buffer, ValueRange());
  memref::StoreOp::create(b, merge(b, initial, total), buffer, ValueRange());
}

void Totals::emitStore(Emitter &b, ValueRange partials) const {
  for (auto [reduction, partial] : llvm::zip(reductions, partials))
    reduction.mergeInto(b, reduction.destination, vector::ExtractOp::create(b, partial, 0));
}

} // namespace sluice
