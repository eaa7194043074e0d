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

Values Totals::emitIdentities(Emitter &b, ArrayRef<Piece> pieces) const {
  // Adding -0 changes no bit, so a part of the tree that is known to be empty folds away.
  Values identities;
  for (const Reduction &reduction : reductions)
    for (Piece piece : pieces)
      identities.push_back(
          emitFloat(b, VectorType::get(piece.lanes, elementTypeOf(reduction.destination)),
                    reduction.isMaximum ? -std::numeric_limits<double>::infinity() : -0.0));
  return identities;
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

void Totals::emitStore(Emitter &b, ValueRange partials) const {
  for (auto [reduction, partial] : llvm::zip(reductions, partials)) {
    Value initial = memref::LoadOp::create(b, reduction.destination, ValueRange());
    Value total = reduction.merge(b, initial, vector::ExtractOp::create(b, partial, 0));
    memref::StoreOp::create(b, total, reduction.destination, ValueRange());
  }
}

} // namespace sluice
