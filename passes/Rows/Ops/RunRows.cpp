#include "Rows/RowLowering.h"

using namespace mlir;

namespace sluice {
namespace {

/// Each whole chunk of a run is summed first, so that one frequent id does not keep one thread
/// busy. Chunks count from the start of their run, so a row's bits do not depend on the other ids.
/// No two start within the same `chunkSize` positions, which gives each a slot.
constexpr int64_t chunkSize = 256;

struct SumRunsLowering : RowLowering<SumRunsLowering, SumRunsOp> {
  using RowLowering::RowLowering;

  static RowCost cost(Op) { return RowCost::Leads; }
  static RowAccess access(Op op, OpOperand &operand) {
    return {&operand == &op.getUpdatesMutable() ? Reach::Scattered : Reach::Buffer};
  }

  Index read(Value tensor, Index position) const {
    return integerToIndex(b, rows.element(tensor, position));
  }
  Index startOf(Index run) const { return read(op.getStarts(), run); }
  Real zero() const { return Real::constant(b, elementTypeOf(op), 0); }

  Real addUpdates(Real total, Index begin, Index end, Index column) const {
    return emitFold(begin, end, total, [&](Index slot, Real partial) {
      Value update = rows.element(op.getUpdates(), {read(op.getOrder(), slot), column});
      return partial + Real::widened(b, update);
    });
  }

  /// The chunk that starts in a slot, if there is one, covers the slot's last position.
  void sumChunk(const Buffer &partials, Index slot) const {
    Index room = rows.widthOf(op.getStarts()) - 1, steps = bitLength(b, room);
    Index covered = slot * chunkSize + (chunkSize - 1);
    Index run = emitFold(b, 0, steps, 0, [&](Index step, Index found) {
      Index candidate = min(found + shiftLeft(b, 1, steps - 1 - step), room);
      return select(startOf(candidate) <= covered, candidate, found);
    });
    Index begin = covered - (covered - startOf(run)) % chunkSize, end = begin + chunkSize;
    emitWhen(b, end <= startOf(min(run + 1, room)), [&] {
      writeSpan(b, partials.row(slot), 0, width(),
                {b, width(), [&](Index column) { return addUpdates(zero(), begin, end, column); }});
    });
  }

  Row sumRun(const Buffer &partials, Index row) const {
    Index run = op.getRuns() ? read(op.getRuns(), row) : row;
    Index begin = startOf(max(run, 0)), end = startOf(run + 1);
    Index firstSlot = begin / chunkSize, chunks = (end - begin) / chunkSize;
    Real length = Real::fromIndex(b, elementTypeOf(op), max(end - begin, 1));
    return {b, width(), [=, *this](Index column) {
              Real total =
                  emitFold(firstSlot, firstSlot + chunks, zero(), [&](Index slot, Real sum) {
                    return sum + partials.loadReal({slot, column});
                  });
              total = addUpdates(total, begin + chunks * chunkSize, end, column);
              return op.getMean() ? total / length : total;
            }};
  }

  void emitKernels(KernelBuilder &kernels) {
    Index slots = rows.widthOf(op.getOrder()) / chunkSize;
    Buffer partials = kernels.temporary({slots, width()}, elementTypeOf(op));
    // Most slots are empty, unless the ids are skewed.
    Index bytes = saturatingProduct({slots, width(), chunkSize / 4});
    kernels.launch(slots, bytes, [&](ArrayRef<Index> slot) { sumChunk(partials, slot[0]); });
    kernels.launch(rows.shapeOf(op)[0], kernels.groupBytes(), [&](ArrayRef<Index> row) {
      rows.markPooling();
      kernels.handOver(row, sumRun(partials, row[0]));
    });
  }
};

} // namespace

void registerRunRows(DialectRegistry &registry) {
  attachRowLowerings<SluiceDialect, SumRunsLowering>(registry);
}

} // namespace sluice
