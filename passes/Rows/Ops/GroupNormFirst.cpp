// Measures a group whose channels come before its positions.
#include "Rows/Ops/GroupNorm.h"

using namespace mlir;

namespace sluice::groupnorm {

/// With channels first, a group of up to this many elements is measured as a whole.
constexpr int64_t maxSmallGroup = 2048;

void GroupNormEmitter::emitChannelsFirst() {
  Condition isSmall = norm.grad ? false : saturatingProduct({groupSize, area}) <= maxSmallGroup;
  if (norm.isForGpu)
    return emitStages(isSmall);
  Index smallSize = select(isSmall, groupSize, 0);
  kernels.launch({samples, groups}, kernels.groupBytes(), [&](ArrayRef<Index> group) {
    Index sample = group[0], first = group[1] * groupSize;
    emitBranches(
        b, isSmall, [&] { measureSmallGroup(sample, group[1], smallSize); },
        [&] {
          emitFor(b, first, first + groupSize, [&](Index each) { measureChannel(sample, each); });
          mergeGroup(sample, group[1]);
        });
    emitFor(b, first, first + groupSize, [&](Index channel) { handOverChannel(sample, channel); });
  });
}

/// A kernel for each stage. Together they would need so many registers that a GPU stood mostly
/// idle, and a small batch would have too few groups for it.
void GroupNormEmitter::emitStages(Condition isSmall) {
  Index bytes = kernels.groupBytes(), smallSize = select(isSmall, groupSize, 0);
  auto measure = [&](Index count, Condition isTaken, function_ref<void(Index, Index)> step) {
    if (!isTaken.is(false))
      kernels.launch({samples, count}, select(isTaken, bytes, 0), [&](ArrayRef<Index> at) {
        rows.markPooling();
        step(at[0], at[1]);
      });
  };
  measure(groups, isSmall,
          [&](Index sample, Index group) { measureSmallGroup(sample, group, smallSize); });
  measure(channels, !isSmall,
          [&](Index sample, Index channel) { measureChannel(sample, channel); });
  measure(groups, !isSmall, [&](Index sample, Index group) { mergeGroup(sample, group); });
  kernels.launch(ArrayRef(shape).drop_back(), select(area > 0, bytes, 0),
                 [&](ArrayRef<Index> at) { handOver(at, coefficientsOf(at[0], at[1])); });
}

void GroupNormEmitter::measureSmallGroup(Index sample, Index group, Index size) const {
  Row x = flatten(norm.input, {sample, group * groupSize}, size);
  // With --plain on a GPU, the order of a kernel's sums depends on the widest type that its
  // reductions read. This keeps that type the same when a static size folds the other branch away.
  if (elementTypeOf(norm.input) != type && !norm.isForGpu)
    x = rows.keep({b, x.width(), [x](Index element) { return x.realAt(element); }}, type);
  measureGroup(sample, group, x);
}

GroupNormEmitter::Coefficients GroupNormEmitter::coefficientsOf(Index sample, Index channel) const {
  auto constantOf = [&](const Buffer &table) {
    return Row::splat(b, 1, table.loadReal({sample, channel}));
  };
  return {constantOf(dataScales), constantOf(centres), constantOf(slopes), constantOf(offsets),
          norm.grad ? constantOf(gradSlopes) : Row()};
}

void GroupNormEmitter::handOverChannel(Index sample, Index channel) const {
  Indices at{sample, channel};
  Coefficients own = coefficientsOf(sample, channel);
  ArrayRef<Index> outer = ArrayRef(space).drop_back();
  emitFor(b, 0, select(area > 0, saturatingProduct(outer), 0), [&](Index number) {
    Indices position(at);
    position.append(delinearize(number, outer));
    handOver(position, own);
  });
}

Row GroupNormEmitter::flatten(Value tensor, ArrayRef<Index> at, Index count) const {
  Indices start(at), extents{count};
  start.resize(shape.size() - 1, 0);
  extents.append(space.begin(), space.end() - 1);
  return rows.joinRows(tensor, start, extents);
}

void GroupNormEmitter::measureChannel(Index sample, Index channel) const {
  Indices at{sample, channel};
  Row x = flatten(norm.input, at, 1), grad = norm.grad ? flatten(norm.grad, at, 1) : Row();
  auto gradAt = [&](Index element) { return grad.realAt(element); };
  // The channels of a group need the same scale, so `mergeGroup` chooses it.
  Moments found = findMoments(b, x, type, std::nullopt, grad ? Recipe(gradAt) : nullptr);
  centres.store(at, found.rounded);
  Reals values{found.residual, found.spread, found.weight, found.weightedDistance};
  for (auto [table, value] : llvm::zip_first(measures, values))
    table.store(at, value);
}

} // namespace sluice::groupnorm
