// A stable radix sort of ids. Chunks of ids are handled in parallel without atomics, and the result
// does not depend on the chunk size.
#include "Rows/RowLowering.h"
#include "Rows/Tallies.h"

using namespace mlir;

namespace sluice {
namespace {

/// The number of kernels is fixed when the graph is compiled, so a taller table gets wider digits.
constexpr int64_t maxPasses = 3, bitsWorthAPass = 8;
/// Limits the serial part: one thread, or one warp, computes the prefix sums over all chunks.
constexpr int64_t maxChunks = 4096;

class Sorter {
public:
  Sorter(KernelBuilder &kernels, SortIdsOp op)
      : kernels(kernels), b(kernels.rows.emitter()), op(op),
        size(kernels.rows.widthOf(op.getIds())), height(kernels.rows.indexOf(op.getHeight())),
        bytes(saturatingProduct({size, 8})) {
    Index bits = bitLength(b, height);
    positionBits = bitLength(b, size);
    emitRequire(b, bits + positionBits < 64, "{} ids of {} rows are too many to sort",
                {size, height});
    passes = clamp(divideCeil(bits, bitsWorthAPass), 1, maxPasses).constant().value_or(maxPasses);
    digitBits = divideCeil(bits, passes);
    digits = shiftLeft(b, 1, digitBits);
    chunkSize = max(max(grain(Grain::Ids), digits), divideCeil(size, maxChunks));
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
    Buffer target = allocate(size);
    // `slots[chunk, digit]` first counts the chunk's ids with that digit. Prefix sums then turn it
    // into the position in `target` of the next such id.
    Buffer slots = allocate({chunks, digits}), totals = allocate(digits);
    auto takeSlot = [&](Index chunk, Index word) {
      return slots.takeSlot({chunk, lowBits(b, shiftRight(b, word, shift), digits)});
    };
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

  void findRuns(const Buffer &sorted) {
    Buffer starts = kernels.bufferFor(op.getStarts()), ids = kernels.bufferFor(op.getRows());
    Buffer count = kernels.bufferFor(op.getCount()), runs = kernels.bufferFor(op.getRuns());
    Buffer order = kernels.bufferFor(op.getOrder());
    Buffer firstRuns = allocate(chunks + 1), kept = allocate(chunks + 1);
    if (op.getByRow())
      clearRuns(runs);
    kernels.launchSerial(chunks, bytes * 2, [&](ArrayRef<Index> chunk) {
      firstRuns.store(chunk, walkRuns(sorted, chunk[0], 0, [](Index, Index, Index, Condition) {}));
      kept.store(chunk,
                 emitTally(b, beginOf(chunk[0]), endOf(chunk[0]), 0, [&](Index at, Index found) {
                   order.store(at, lowBits(b, sorted.loadIndex(at), shiftLeft(b, 1, positionBits)));
                   return found + select(keyAt(sorted, at) < height, 1, 0);
                 }));
    });
    kernels.launchSerial({}, chunks * 16, [&](ArrayRef<Index>) {
      Index numRuns = emitTally(b, 0, chunks, 0, [&](Index chunk, Index before) {
        Index own = firstRuns.loadIndex(chunk);
        firstRuns.store(chunk, before);
        return before + own;
      });
      Index numKept = emitTally(b, 0, chunks, 0, [&](Index chunk, Index before) {
        return before + kept.loadIndex(chunk);
      });
      count.store({}, numRuns);
      firstRuns.store(chunks, numRuns);
      starts.store(numRuns, numKept);
      kept.store(chunks, numKept);
    });
    Index room = kernels.rows.widthOf(op.getRows());
    Condition isInOrder = equal(grain(Grain::Steps), 1);
    kernels.launchSerial(chunks, bytes * 3, [&](ArrayRef<Index> chunk) {
      Index begin = beginOf(chunk[0]), end = endOf(chunk[0]);
      Index endRun = firstRuns.loadIndex(chunk[0] + 1);
      walkRuns(sorted, chunk[0], firstRuns.loadIndex(chunk),
               [&](Index position, Index id, Index run, Condition isNew) {
                 // Where steps run in order (on a CPU), each writes the next run's entry, and the
                 // step that starts that run writes last. That avoids a branch on `isNew`, which
                 // would often be mispredicted.
                 emitWhen(b, (isInOrder & (run < endRun)) | (!isInOrder & isNew), [&] {
                   ids.store(run, id);
                   starts.store(run, position);
                 });
                 emitWhen(b, op.getByRow() ? isNew : false, [&] { runs.store(id, run); });
               });
      Index numKept = kept.loadIndex(chunks);
      emitTally(b, max(begin, count.loadIndex({})), min(end, room), [&](Index unused) {
        ids.store(unused, Index(-1));
        starts.store(unused + 1, numKept);
      });
    });
  }

  KernelBuilder &kernels;
  Emitter &b;
  mutable SortIdsOp op;
  Index size, height, bytes;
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
