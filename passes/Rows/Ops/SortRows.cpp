// A stable radix sort of ids. Chunks of ids are handled in parallel without atomics, and the result
// does not depend on the chunk size.
#include "Rows/Ops/SortInBlocks.h"
#include "Rows/RowLowering.h"
#include "Rows/Tallies.h"

using namespace mlir;

namespace sluice {
namespace {

/// The number of kernels is fixed when the graph is compiled, so a taller table gets wider digits.
constexpr int64_t maxPasses = 3, bitsWorthAPass = 8;
/// Limits the prefix sums over all chunks, which a CPU leaves to one thread, and each warp of a GPU
/// repeats.
constexpr int64_t maxChunks = 4096, maxGpuChunks = 1024;
/// The entries of `runs` that a warp clears.
constexpr int64_t clearedByWarp = 4096;

class Sorter {
public:
  Sorter(KernelBuilder &kernels, SortIdsOp op)
      : kernels(kernels), b(kernels.rows.emitter()), op(op),
        size(kernels.rows.widthOf(op.getIds())), height(kernels.rows.indexOf(op.getHeight())),
        bytes(saturatingProduct({size, 8})), isForGpu(op->hasAttr(forGpuAttrName)) {
    Index bits = bitLength(b, height);
    positionBits = bitLength(b, size);
    emitRequire(b, bits + positionBits < 64, "{} ids of {} rows are too many to sort",
                {size, height});
    passes = clamp(divideCeil(bits, bitsWorthAPass), 1, maxPasses).constant().value_or(maxPasses);
    digitBits = max(divideCeil(bits, passes), 1);
    digits = shiftLeft(b, 1, digitBits);
    chunkSize =
        max(max(grain(Grain::Ids), digits), divideCeil(size, isForGpu ? maxGpuChunks : maxChunks));
    chunks = divideCeil(size, chunkSize);
  }

  void emit() {
    std::optional<Buffer> sorted;
    for (int64_t pass = 0; pass < passes; ++pass)
      sorted = sortByDigit(sorted, positionBits + digitBits * pass);
    findRuns(*sorted);
  }

private:
  Index grain(Grain kind) const { return {b, GrainOp::create(b, kind).getResult()}; }
  Buffer allocate(ArrayRef<Index> extents) { return kernels.temporary(extents, b.getI64Type()); }
  Index beginOf(Index chunk) const { return chunk * chunkSize; }
  Index endOf(Index chunk) const { return min(beginOf(chunk) + chunkSize, size); }

  /// What is sorted is one word: a key above its position. A dropped id has the key `height`, and
  /// so comes last.
  Index packAt(Index position) const {
    Index id = kernels.rows.integer(op.getIds(), position);
    return shiftLeft(b, select(inRange(id, height), id, height), positionBits) + position;
  }

  Index keyAt(const Buffer &sorted, Index position) const {
    return shiftRight(b, sorted.loadIndex(position), positionBits);
  }

  Buffer sortByDigit(const std::optional<Buffer> &source, Index shift) {
    auto wordAt = [&](Index position) {
      return source ? source->loadIndex(position) : packAt(position);
    };
    auto launch = [&](Index steps, Index traffic, function_ref<void(Index)> step) {
      kernels.launchSerial(steps, traffic, [&](ArrayRef<Index> position) { step(position[0]); });
    };
    auto digitOf = [&](Index word) { return lowBits(b, shiftRight(b, word, shift), digits); };
    Buffer target = allocate(size);
    if (isForGpu) {
      emitSortInBlocks(kernels, {size, digits, wordAt, digitOf, target});
      return target;
    }
    // `slots[chunk, digit]` first counts the chunk's ids with that digit. Prefix sums then turn it
    // into the position in `target` of the next such id.
    Buffer slots = allocate({chunks, digits}), totals = allocate(digits);
    auto takeSlot = [&](Index chunk, Index word) { return slots.takeSlot({chunk, digitOf(word)}); };
    launch(chunks, bytes, [&](Index chunk) {
      emitTally(b, 0, digits, [&](Index digit) { slots.store({chunk, digit}, Index(0)); });
      emitTally(b, beginOf(chunk), endOf(chunk),
                [&](Index position) { takeSlot(chunk, wordAt(position)); });
    });
    launch(digits, chunks * digits * 8, [&](Index digit) {
      totals.store(digit, emitTally(b, 0, chunks, 0, [&](Index chunk, Index before) {
                     Index count = slots.loadIndex({chunk, digit});
                     slots.store({chunk, digit}, before);
                     return before + count;
                   }));
    });
    launch(chunks, bytes * 4, [&](Index chunk) {
      emitTally(b, 0, digits, 0, [&](Index digit, Index before) {
        slots.store({chunk, digit}, slots.loadIndex({chunk, digit}) + before);
        return before + totals.loadIndex(digit);
      });
      emitTally(b, beginOf(chunk), endOf(chunk), [&](Index position) {
        Index word = wordAt(position);
        target.store(takeSlot(chunk, word), word);
      });
    });
    return target;
  }

  /// Counts the runs that start in a chunk. `step` gets the number of the next one to start.
  Index walkRuns(const Buffer &sorted, Index chunk, Index initial,
                 function_ref<void(Index position, Index key, Index run, Condition isNew)> step) {
    return emitTally(b, beginOf(chunk), endOf(chunk), initial, [&](Index position, Index run) {
      Index key = keyAt(sorted, position), before = keyAt(sorted, max(position - 1, 0));
      Condition isNew = (key < height) & (notEqual(key, before) | equal(position, 0));
      step(position, key, run, isNew);
      return run + select(isNew, 1, 0);
    });
  }

  void clearRuns(const Buffer &runs) {
    Index pieces = divideCeil(height, chunkSize);
    kernels.launch(pieces, saturatingProduct({height, 8}), [&](ArrayRef<Index> piece) {
      Index begin = beginOf(piece[0]);
      writeSpan(b, runs.row({}), begin, min(chunkSize, height - begin),
                Row::splat(b, height, toI64(b, -1)));
    });
  }

  /// Counts the runs and the kept ids of each chunk, and writes the order.
  void countRuns(const Buffer &sorted, const Buffer &numRuns, const Buffer &kept) {
    Buffer order = kernels.bufferFor(op.getOrder()), runs = kernels.bufferFor(op.getRuns());
    // A GPU clears them on the way, which saves a launch.
    Index cleared = op.getByRow() && isForGpu ? height : 0;
    if (op.getByRow() && !isForGpu)
      clearRuns(runs);
    Index steps = cleared.is(0) ? chunks : max(chunks, divideCeil(cleared, clearedByWarp));
    kernels.launchSerial(steps, saturatingSum({bytes * 2, cleared}), [&](ArrayRef<Index> step) {
      Index chunk = step[0];
      if (!cleared.is(0))
        emitTally(b, chunk * clearedByWarp, min((chunk + 1) * clearedByWarp, cleared),
                  [&](Index id) { runs.store(id, Index(-1)); });
      emitWhen(b, cleared.is(0) ? true : chunk < chunks, [&] {
        numRuns.store(chunk, walkRuns(sorted, chunk, 0, [](Index, Index, Index, Condition) {}));
        kept.store(chunk, emitTally(b, beginOf(chunk), endOf(chunk), 0, [&](Index at, Index found) {
                     order.store(at,
                                 lowBits(b, sorted.loadIndex(at), shiftLeft(b, 1, positionBits)));
                     return found + select(keyAt(sorted, at) < height, 1, 0);
                   }));
      });
    });
  }

  Index sumOf(const Buffer &counts, Index begin, Index end) {
    return emitTally(b, begin, end, 0,
                     [&](Index chunk, Index before) { return before + counts.loadIndex(chunk); });
  }

  void findRuns(const Buffer &sorted) {
    Buffer starts = kernels.bufferFor(op.getStarts()), ids = kernels.bufferFor(op.getRows());
    Buffer count = kernels.bufferFor(op.getCount()), runs = kernels.bufferFor(op.getRuns());
    Buffer firstRuns = allocate(chunks + 1), kept = allocate(chunks + 1);
    countRuns(sorted, firstRuns, kept);
    Index room = kernels.rows.widthOf(op.getRows());
    auto writeTotals = [&](Index numRuns, Index numKept) {
      count.store({}, numRuns);
      starts.store(numRuns, numKept);
    };
    Condition isInOrder = equal(grain(Grain::Steps), 1);
    auto writeChunk = [&](Index chunk, Index firstRun, Index endRun, Index numRuns, Index numKept) {
      walkRuns(sorted, chunk, firstRun, [&](Index position, Index id, Index run, Condition isNew) {
        // Where steps run in order (on a CPU), each writes the next run's entry, and the step that
        // starts that run writes last. That avoids a branch on `isNew`, which would often be
        // mispredicted.
        emitWhen(b, (isInOrder & (run < endRun)) | (!isInOrder & isNew), [&] {
          ids.store(run, id);
          starts.store(run, position);
        });
        emitWhen(b, op.getByRow() ? isNew : false, [&] { runs.store(id, run); });
      });
      emitTally(b, max(beginOf(chunk), numRuns), min(endOf(chunk), room), [&](Index unused) {
        ids.store(unused, Index(-1));
        starts.store(unused + 1, numKept);
      });
    };
    if (isForGpu)
      return kernels.launchSerial(max(chunks, 1), bytes * 3 + 1, [&](ArrayRef<Index> chunk) {
        Index firstRun = sumOf(firstRuns, 0, chunk[0]);
        Index numRuns = firstRun + sumOf(firstRuns, chunk[0], chunks);
        Index numKept = sumOf(kept, 0, chunks);
        emitWhen(b, equal(chunk[0], 0), [&] { writeTotals(numRuns, numKept); });
        writeChunk(chunk[0], firstRun, numRuns, numRuns, numKept);
      });
    kernels.launchSerial({}, chunks * 16, [&](ArrayRef<Index>) {
      Index numRuns = emitTally(b, 0, chunks, 0, [&](Index chunk, Index before) {
        Index own = firstRuns.loadIndex(chunk);
        firstRuns.store(chunk, before);
        return before + own;
      });
      Index numKept = sumOf(kept, 0, chunks);
      writeTotals(numRuns, numKept);
      firstRuns.store(chunks, numRuns);
      kept.store(chunks, numKept);
    });
    kernels.launchSerial(chunks, bytes * 3, [&](ArrayRef<Index> chunk) {
      Index firstRun = firstRuns.loadIndex(chunk), endRun = firstRuns.loadIndex(chunk[0] + 1);
      Index numRuns = firstRuns.loadIndex(chunks);
      writeChunk(chunk[0], firstRun, endRun, numRuns, kept.loadIndex(chunks));
    });
  }

  KernelBuilder &kernels;
  Emitter &b;
  mutable SortIdsOp op;
  Index size, height, bytes;
  bool isForGpu;
  int64_t passes;
  Index positionBits, digitBits, digits, chunkSize, chunks;
};

struct SortIdsLowering : RowLowering<SortIdsLowering, SortIdsOp> {
  using RowLowering::RowLowering;

  static RowCost cost(Op) { return RowCost::Whole; }
  /// The ids must be in memory: a fused producer could bring a check, and no kernel of the sort may
  /// fail.
  static RowAccess access(Op, OpOperand &) { return {Reach::Buffer}; }

  void emitKernels(KernelBuilder &kernels) { Sorter(kernels, op).emit(); }
};

} // namespace

void registerSortRows(DialectRegistry &registry) {
  attachRowLowerings<SluiceDialect, SortIdsLowering>(registry);
}

} // namespace sluice
