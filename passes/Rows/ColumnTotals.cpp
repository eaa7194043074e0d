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
/// Wider rows are read one after the other, which suits the hardware's prefetcher. Narrower ones
/// keep their totals in registers.
constexpr int64_t maxFoldedColumns = 512;
/// A chunk of wider rows is cut up, so that a few rows give work to several threads.
constexpr int64_t maxSharedColumns = 16 << 10;

Real ColumnTotals::identity() const { return Real::constant(b, type, isMax ? -infinity : 0); }

ColumnTotals::Partials ColumnTotals::allocate(KernelBuilder &kernels, Index chunks) const {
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

Index ColumnTotals::findChunkRows() const {
  Index grain(b, GrainOp::create(b, Grain::Rows).getResult());
  Index evenRows = divideCeil(shape.numRows, shape.isBatched ? maxBatchedChunks : maxChunks);
  return max(grain, min(evenRows, maxChainLength));
}

void ColumnTotals::emitChunk(Terms terms, ArrayRef<Index> position, Index first, Index end,
                             ArrayRef<StoredRow> targets, Index left, Index columns) const {
  Index width = shape.width;
  auto add = [&](Real total, const Row &term, Index column) {
    return merge(total, Real(b, term.at(column)).to(type));
  };
  if (shape.hasPlainTerms && (shape.isForGpu || !(width > maxFoldedColumns).is(true)))
    return writeSpan(b, targets[0], left, columns,
                     {b, width, [&](Index column) {
                        return emitFold(first, end, identity(), [&](Index row, Real total) {
                          return add(total, terms(position, row)[0], column);
                        });
                      }});
  for (const StoredRow &target : targets)
    writeSpan(b, target, left, columns, Row::splat(b, width, identity()));
  emitFor(b, first, end, [&](Index row) {
    for (auto [target, term] : llvm::zip_equal(targets, terms(position, row)))
      writeSpan(b, target, left, columns,
                {b, width, [&, &target = target, &term = term](Index column) {
                   return add({b, target.load(b, column)}, term, column);
                 }});
  });
}

Row ColumnTotals::emitInTurn(Terms terms, ArrayRef<Index> position) const {
  Index width = shape.width, chunkRows = isMax ? max(shape.numRows, 1) : findChunkRows();
  Index chunks = isMax ? 1 : max(divideCeil(shape.numRows, chunkRows), 1);
  Type wide = b.getF64Type();
  StoredRow total = allocateScratch(b, width, type), merged = allocateScratch(b, width, wide);
  auto update = [&](const StoredRow &target, function_ref<Real(Index)> compute) {
    emitWhen(b, chunks > 1, [&] { writeSpan(b, target, 0, width, {b, width, compute}); });
  };
  update(merged, [&](Index) { return Real::constant(b, wide, 0); });
  emitFor(b, 0, chunks, [&](Index chunk) {
    Index first = chunk * chunkRows;
    emitChunk(terms, position, first, min(first + chunkRows, shape.numRows), total, 0, width);
    update(merged, [&](Index column) {
      Real before(b, merged.load(b, column));
      return before + Real(b, total.load(b, column)).to(wide);
    });
  });
  update(total, [&](Index column) { return Real(b, merged.load(b, column)).to(type); });
  return total.asRow(b, width);
}

void ColumnTotals::emit(KernelBuilder &kernels, Terms terms, Sink sink,
                        function_ref<void()> prepare) {
  Index chunkRows = findChunkRows();
  Index chunks = divideCeil(shape.numRows, chunkRows), width = shape.width;
  Partials ofChunks = allocate(kernels, chunks);
  Indices extents = shape.batch;
  Index pieces = shape.hasPlainTerms ? max(divideCeil(width, maxSharedColumns), 1) : 1;
  extents.push_back(chunks * pieces);
  kernels.launch(extents, kernels.groupBytes(), [&](ArrayRef<Index> position) {
    Index chunk = position.back() / pieces, first = chunk * chunkRows;
    Index left = position.back() % pieces * maxSharedColumns;
    Indices place{linearize(position.drop_back(), shape.batch), chunk};
    bool isHeld = shape.isForGpu && !shape.hasPlainTerms;
    auto totals = llvm::map_to_vector<2>(ofChunks, [&](const Buffer &each) {
      return isHeld ? allocateScratch(b, width, type) : each.row(place);
    });
    prepare();
    emitChunk(terms, position.drop_back(), first, min(first + chunkRows, shape.numRows), totals,
              left, pieces.is(1) ? width : min(width - left, maxSharedColumns));
    if (isHeld)
      for (auto [partials, total] : llvm::zip_equal(ofChunks, totals))
        writeSpan(b, partials.row(place), 0, width, total.asRow(b, width));
  });

  Index sets = chunks;
  Partials ofSets = ofChunks;
  if (!shape.isBatched) {
    sets = divideCeil(chunks, mergedTogether);
    ofSets = allocate(kernels, sets);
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
