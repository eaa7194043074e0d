// A stable radix sort of ids, in chunks that need no atomics. The result does not depend on them.
#include "Rows/RowLowering.h"

using namespace mlir;

namespace sluice {
namespace {

/// The number of kernels is fixed when the graph is compiled, so a taller table gets wider digits.
constexpr int64_t maxPasses = 3, bitsWorthAPass = 8;
/// One thread walks along all chunks.
constexpr int64_t maxChunks = 4096;

class Sorter {
public:
  Sorter(KernelBuilder &kernels, SortIdsOp op)
      : kernels(kernels), b(kernels.rows.emitter()), op(op),
        size(kernels.rows.widthOf(op.getIds())), height(kernels.rows.indexOf(op.getHeight())),
        bytes(saturatingProduct({size, 8})) {
    Index bits = bitLength(b, height);
    passes = clamp(divideCeil(bits, bitsWorthAPass), 1, maxPasses).constant().value_or(maxPasses);
    digitBits = divideCeil(bits, passes);
    digits = shiftLeft(b, 1, digitBits);
    Index grain(b, GrainOp::create(b, Grain::Ids).getResult());
    chunkSize = max(max(grain, digits), divideCeil(size, maxChunks));
    chunks = divideCeil(size, chunkSize);
  }

  void emit() {
    std::optional<Sorted> sorted;
    for (int64_t pass = 0; pass < passes; ++pass) {
      Sorted next{allocate(size),
                  pass + 1 == passes ? kernels.bufferFor(op.getOrder()) : allocate(size)};
      sortByDigit(sorted, next, digitBits * pass);
      sorted = next;
    }
    findRuns(sorted->keys);
  }

private:
  /// A dropped id has the key `height`, and so comes last.
  struct Sorted {
    Buffer keys, positions;
  };

  Buffer allocate(ArrayRef<Index> extents) { return kernels.temporary(extents, b.getI64Type()); }
  Index beginOf(Index chunk) const { return chunk * chunkSize; }
  Index endOf(Index chunk) const { return min(beginOf(chunk) + chunkSize, size); }

  Index keyAt(const std::optional<Sorted> &source, Index position) const {
    if (source)
      return source->keys.loadIndex(position);
    Index id = integerToIndex(b, kernels.rows.element(op.getIds(), position));
    return select(inRange(id, height), id, height);
  }

  void sortByDigit(const std::optional<Sorted> &source, const Sorted &target, Index shift) {
    // First how many ids of a chunk have each digit, and in the end where the next one goes.
    Buffer slots = allocate({chunks, digits}), totals = allocate(digits);
    auto takeSlot = [&](Index chunk, Index key) {
      Indices counter{chunk, lowBits(b, shiftRight(b, key, shift), digits)};
      Index slot = slots.loadIndex(counter);
      slots.store(counter, slot + 1);
      return slot;
    };
    kernels.launchSerial(chunks, bytes, [&](ArrayRef<Index> chunk) {
      emitFor(b, 0, digits, [&](Index digit) { slots.store({chunk[0], digit}, Index(0)); });
      emitFor(b, beginOf(chunk[0]), endOf(chunk[0]),
              [&](Index position) { takeSlot(chunk[0], keyAt(source, position)); });
    });
    kernels.launchSerial(digits, chunks * digits * 8, [&](ArrayRef<Index> digit) {
      totals.store(digit, emitFold(b, 0, chunks, 0, [&](Index chunk, Index before) {
                     Index count = slots.loadIndex({chunk, digit[0]});
                     slots.store({chunk, digit[0]}, before);
                     return before + count;
                   }));
    });
    kernels.launchSerial(chunks, bytes * 4, [&](ArrayRef<Index> chunk) {
      emitFold(b, 0, digits, 0, [&](Index digit, Index before) {
        slots.store({chunk[0], digit}, slots.loadIndex({chunk[0], digit}) + before);
        return before + totals.loadIndex(digit);
      });
      emitFor(b, beginOf(chunk[0]), endOf(chunk[0]), [&](Index position) {
        Index key = keyAt(source, position), slot = takeSlot(chunk[0], key);
        target.keys.store(slot, key);
        target.positions.store(slot, source ? source->positions.loadIndex(position) : position);
      });
    });
  }

  Condition startsRun(const Buffer &keys, Index position) const {
    Index key = keys.loadIndex(position);
    return (key < height) &
           (equal(position, 0) | notEqual(key, keys.loadIndex(max(position - 1, 0))));
  }

  void clearRuns(const Buffer &runs) {
    Index pieces = divideCeil(height, chunkSize);
    kernels.launch(pieces, saturatingProduct({height, 8}), [&](ArrayRef<Index> piece) {
      Index begin = beginOf(piece[0]);
      writeSpan(b, runs.row({}), begin, min(chunkSize, height - begin),
                Row::splat(b, height, toI64(b, -1)));
    });
  }

  void findRuns(const Buffer &keys) {
    Buffer starts = kernels.bufferFor(op.getStarts()), ids = kernels.bufferFor(op.getRows());
    Buffer count = kernels.bufferFor(op.getCount()), runs = kernels.bufferFor(op.getRuns());
    Buffer firstRuns = allocate(chunks), kept = allocate(chunks + 1);
    if (op.getByRow())
      clearRuns(runs);
    kernels.launchSerial(chunks, bytes, [&](ArrayRef<Index> chunk) {
      auto countWhere = [&](function_ref<Condition(Index)> holds) {
        return emitFold(b, beginOf(chunk[0]), endOf(chunk[0]), 0, [&](Index position, Index found) {
          return found + select(holds(position), 1, 0);
        });
      };
      firstRuns.store(chunk, countWhere([&](Index at) { return startsRun(keys, at); }));
      kept.store(chunk, countWhere([&](Index at) { return keys.loadIndex(at) < height; }));
    });
    kernels.launchSerial({}, chunks * 16, [&](ArrayRef<Index>) {
      Index numRuns = emitFold(b, 0, chunks, 0, [&](Index chunk, Index before) {
        Index own = firstRuns.loadIndex(chunk);
        firstRuns.store(chunk, before);
        return before + own;
      });
      Index numKept = emitFold(b, 0, chunks, 0, [&](Index chunk, Index before) {
        return before + kept.loadIndex(chunk);
      });
      count.store({}, numRuns);
      starts.store(numRuns, numKept);
      kept.store(chunks, numKept);
    });
    Index room = kernels.rows.widthOf(op.getRows());
    kernels.launchSerial(chunks, bytes * 3, [&](ArrayRef<Index> chunk) {
      Index begin = beginOf(chunk[0]), end = endOf(chunk[0]);
      emitFold(b, begin, end, firstRuns.loadIndex(chunk), [&](Index position, Index run) {
        Condition isNew = startsRun(keys, position);
        emitWhen(b, isNew, [&] {
          Index id = keys.loadIndex(position);
          ids.store(run, id);
          starts.store(run, position);
          if (op.getByRow())
            runs.store(id, run);
        });
        return run + select(isNew, 1, 0);
      });
      Index numKept = kept.loadIndex(chunks);
      emitFor(b, max(begin, count.loadIndex({})), min(end, room), [&](Index unused) {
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
  Index digitBits, digits, chunkSize, chunks;
};

struct SortIdsLowering : RowLowering<SortIdsLowering, SortIdsOp> {
  using RowLowering::RowLowering;

  static RowCost cost(Op) { return RowCost::Whole; }
  /// From memory, so that no kernel of the sort has a check that could fail.
  static RowAccess access(Op, OpOperand &) { return {Reach::Buffer}; }

  void emitKernels(KernelBuilder &kernels) { Sorter(kernels, op).emit(); }
};

} // namespace

void registerSortRows(DialectRegistry &registry) {
  attachRowLowerings<SluiceDialect, SortIdsLowering>(registry);
}

} // namespace sluice
