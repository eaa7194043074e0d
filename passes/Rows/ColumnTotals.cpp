#include "Rows/ColumnTotals.h"
#include "Support/Sums.h"

using namespace mlir;

namespace sluice {

/// `maxChunks` is enough to fill a GPU, and is exceeded only where a chunk would be too long a
/// chain of additions. Chunks merge in two steps, first in sets of `mergedTogether`, so that most
/// of the merging is parallel too.
constexpr int64_t maxChunks = 2048, mergedTogether = 32;
/// A batched reduction needs few chunks: the batch already gives parallel work, and each chunk
/// costs a copy of the result.
constexpr int64_t maxBatchedChunks = 8;

Real ColumnTotals::identity() const { return Real::constant(b, type, isMax ? -infinity : 0); }

ColumnTotals::Partials ColumnTotals::allocate(Index chunks) {
  Partials partials;
  for (int64_t total = 0; total < shape.count; ++total)
    partials.push_back(
        kernels.temporary({saturatingProduct(shape.batch), chunks, shape.width}, type));
  return partials;
}

Index ColumnTotals::bytesOf(Index chunks) const {
  return saturatingProduct(
      {saturatingProduct(shape.batch), chunks, shape.width, shape.count * elementBytes(type)});
}

Row ColumnTotals::mergeChunks(const Buffer &partials, Index position, Index begin,
                              Index end) const {
  return {
      b, shape.width, [=, this](Index column) {
        auto partialOf = [&](Index chunk) { return partials.loadReal({position, chunk, column}); };
        if (isMax)
          return emitFold(begin, end, identity(), [&](Index chunk, Real largest) {
            return maximum(largest, partialOf(chunk));
          });
        // Adds in f64, since there may be too many chunks for an accurate f32 sum.
        Type wide = b.getF64Type();
        return emitFold(begin, end, Real::constant(b, wide, 0),
                        [&](Index chunk, Real total) { return total + partialOf(chunk).to(wide); })
            .to(type);
      }};
}

void ColumnTotals::emit(Terms terms, Sink sink) {
  Index grain(b, GrainOp::create(b, Grain::Rows).getResult());
  Index evenRows = divideCeil(shape.numRows, shape.isBatched ? maxBatchedChunks : maxChunks);
  Index chunkRows = max(grain, min(evenRows, maxChainLength));
  Index chunks = divideCeil(shape.numRows, chunkRows), width = shape.width;
  Partials ofChunks = allocate(chunks);
  Indices extents = shape.batch;
  extents.push_back(chunks);
  kernels.launch(extents, kernels.groupBytes(), [&](ArrayRef<Index> position) {
    Indices place{linearize(position.drop_back(), shape.batch), position.back()};
    for (const Buffer &partials : ofChunks)
      writeSpan(b, partials.row(place), 0, width, Row::splat(b, width, identity()));
    Index first = position.back() * chunkRows;
    emitFor(b, first, min(first + chunkRows, shape.numRows), [&](Index row) {
      for (auto [partials, term] : llvm::zip_equal(ofChunks, terms(position.drop_back(), row))) {
        Row before = partials.row(place).asRow(b, width);
        writeSpan(b, partials.row(place), 0, width,
                  {b, width, [&, &term = term](Index column) {
                     Real total(b, before.at(column));
                     return merge(total, Real(b, term.at(column)).to(type));
                   }});
      }
    });
  });

  Index sets = chunks;
  Partials ofSets = ofChunks;
  if (!shape.isBatched) {
    sets = divideCeil(chunks, mergedTogether);
    ofSets = allocate(sets);
    kernels.launch(sets, bytesOf(chunks), [&](ArrayRef<Index> set) {
      Index first = set[0] * mergedTogether, end = min(first + mergedTogether, chunks);
      for (auto [source, target] : llvm::zip(ofChunks, ofSets))
        writeSpan(b, target.row({0, set[0]}), 0, width, mergeChunks(source, 0, first, end));
    });
  }
  // The `+ 1` keeps the kernel from being skipped when there are no columns, since later ops of the
  // group may still have work.
  Index bytes = min(bytesOf(sets + 1) + 1, kernels.groupBytes());
  kernels.launch(shape.batch, bytes, [&](ArrayRef<Index> position) {
    Rows totals;
    for (const Buffer &partials : ofSets)
      totals.push_back(mergeChunks(partials, linearize(position, shape.batch), 0, sets));
    sink(position, totals);
  });
}

} // namespace sluice
