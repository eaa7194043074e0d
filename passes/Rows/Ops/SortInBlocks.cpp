#include "Rows/Ops/SortInBlocks.h"
#include "Rows/BlockTiles.h"
#include "Rows/Tallies.h"

using namespace mlir;

namespace sluice {
namespace {

/// Each block sums up the counts of all chunks for itself, which saves a launch if they are few.
constexpr int64_t maxChunks = 256, leastChunkWords = 2048, leastWordsOfDigit = 8;
/// One for each warp.
constexpr int64_t parts = 8;

class BlockSorter {
public:
  BlockSorter(KernelBuilder &kernels, const SortPass &pass)
      : kernels(kernels), b(kernels.rows.emitter()), pass(pass),
        partSize(divideCeil(max(max(pass.digits * leastWordsOfDigit, leastChunkWords),
                                divideCeil(pass.size, maxChunks)),
                            parts)),
        chunks(divideCeil(pass.size, partSize * parts)),
        counts(kernels.temporary({chunks, pass.digits}, b.getI32Type())) {}

  void emit() const {
    Index bytes = saturatingProduct({pass.size, 8});
    kernels.launchInBlocks(chunks, bytes, [&](ArrayRef<Index> chunk) {
      Buffer counters = countParts(chunk[0]);
      emitApart(b, pass.digits, 1, [&](Index digit) {
        counts.store({chunk[0], digit}, emitFold(b, 0, parts, 0, [&](Index part, Index sum) {
                       return sum + counters.loadIndex({part, digit});
                     }));
      });
    });
    kernels.launchInBlocks(chunks, bytes * 3, [&](ArrayRef<Index> chunk) { move(chunk[0]); });
  }

private:
  void forEachWord(Index chunk, Index part, function_ref<void(Index word)> visit) const {
    Index begin = (chunk * parts + part) * partSize;
    emitTally(b, begin, min(begin + partSize, pass.size),
              [&](Index position) { visit(pass.wordAt(position)); });
  }

  Buffer countParts(Index chunk) const {
    Buffer counters = allocateScratchBlock(b, {parts, pass.digits}, b.getI32Type());
    emitApart(b, parts, 1, [&](Index part) {
      emitTally(b, 0, pass.digits, [&](Index digit) { counters.store({part, digit}, Index(0)); });
      forEachWord(chunk, part, [&](Index word) { counters.takeSlot({part, pass.digitOf(word)}); });
    });
    return counters;
  }

  /// A word goes after those with a lower digit, then after those with its own in earlier chunks,
  /// and in earlier parts.
  void move(Index chunk) const {
    Buffer counters = countParts(chunk);
    Buffer totals = allocateScratchBlock(b, pass.digits, b.getI64Type());
    Buffer starts = allocateScratchBlock(b, pass.digits, b.getI64Type());
    emitApart(b, pass.digits, 1, [&](Index digit) {
      auto sumChunks = [&](Index begin, Index end, Index initial) {
        return emitFold(b, begin, end, initial, [&](Index each, Index sum) {
          return sum + counts.loadIndex({each, digit});
        });
      };
      Index earlier = sumChunks(0, chunk, 0);
      starts.store(digit, earlier);
      totals.store(digit, sumChunks(chunk, chunks, earlier));
      emitFold(b, 0, parts, 0, [&](Index part, Index before) {
        Index own = counters.loadIndex({part, digit});
        counters.store({part, digit}, before);
        return before + own;
      });
    });
    Index share = divideCeil(pass.digits, parts);
    emitApart(b, parts, 1, [&](Index part) {
      Index begin = min(part * share, pass.digits);
      Index lower = emitTally(
          b, 0, begin, 0, [&](Index digit, Index sum) { return sum + totals.loadIndex(digit); });
      emitTally(b, begin, min(begin + share, pass.digits), lower, [&](Index digit, Index before) {
        starts.store(digit, starts.loadIndex(digit) + before);
        return before + totals.loadIndex(digit);
      });
    });
    emitApart(b, parts, 1, [&](Index part) {
      forEachWord(chunk, part, [&](Index word) {
        Index digit = pass.digitOf(word), start = starts.loadIndex(digit);
        pass.target.store(start + counters.takeSlot({part, digit}), word);
      });
    });
  }

  KernelBuilder &kernels;
  Emitter &b;
  const SortPass &pass;
  Index partSize, chunks;
  /// How many words of each chunk have each digit.
  Buffer counts;
};

} // namespace

void emitSortInBlocks(KernelBuilder &kernels, const SortPass &pass) {
  BlockSorter(kernels, pass).emit();
}

} // namespace sluice
