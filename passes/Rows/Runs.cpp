#include "Rows/Runs.h"

using namespace mlir;

namespace sluice {

/// Each whole chunk of a run is summed first, in parallel, so that one frequent id does not keep
/// one thread busy. Chunks count from the start of their run, so a row's sum does not depend on the
/// other ids. No two chunks start within `chunkSize` positions, so `start / chunkSize` gives each
/// its own row of the partial sums.
constexpr int64_t chunkSize = 256;

Runs::Runs(KernelBuilder &kernels, Value order, Value starts, Index width, Type type, Adder add)
    : kernels(kernels), b(kernels.rows.emitter()), starts(starts), width(width),
      numChunks(kernels.rows.widthOf(order) / chunkSize), type(type), add(std::move(add)),
      partials(kernels.temporary({numChunks, width}, type)) {}

Index Runs::startOf(Index run) const { return kernels.rows.integer(starts, run); }

Real Runs::addAll(Real total, Index begin, Index end, Index column) const {
  return emitFold(begin, end, total,
                  [&](Index slot, Real partial) { return add(partial, slot, column); });
}

void Runs::sumChunks(function_ref<Condition(Index)> isWanted) {
  // A low estimate of the traffic: unless the ids are skewed, most iterations find no whole chunk
  // to sum.
  Index bytes = saturatingProduct({numChunks, width, chunkSize / 4});
  kernels.launch(numChunks, bytes, [&](ArrayRef<Index> chunk) {
    // A chunk that starts in this iteration's `chunkSize` positions must cover the last of them. So
    // a binary search finds the run at that position.
    Index room = kernels.rows.widthOf(starts) - 1;
    Index covered = chunk[0] * chunkSize + (chunkSize - 1);
    Index run = emitCountLeading(b, room, [&](Index each) { return startOf(each + 1) <= covered; });
    Index begin = covered - (covered - startOf(run)) % chunkSize, end = begin + chunkSize;
    emitWhen(b, end <= startOf(min(run + 1, room)), [&] {
      emitWhen(b, isWanted(run), [&] {
        writeSpan(b, partials.row(chunk), 0, width, {b, width, [&](Index column) {
                                                       return addAll(Real::constant(b, type, 0),
                                                                     begin, end, column);
                                                     }});
      });
    });
  });
}

std::pair<Index, Index> Runs::find(Index run) const {
  Index begin = startOf(max(run, 0));
  return {begin, startOf(run + 1)};
}

Row Runs::sum(Index begin, Index end) const {
  Index first = begin / chunkSize, chunks = (end - begin) / chunkSize;
  return {b, width, [=, *this](Index column) {
            Real total = emitFold(
                first, first + chunks, Real::constant(b, type, 0),
                [&](Index chunk, Real sum) { return sum + partials.loadReal({chunk, column}); });
            return addAll(total, begin + chunks * chunkSize, end, column);
          }};
}

} // namespace sluice
