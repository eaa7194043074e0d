#include "Rows/RowLowering.h"
#include "Rows/Runs.h"

using namespace mlir;

namespace sluice {
namespace {

struct SumRunsLowering : RowLowering<SumRunsLowering, SumRunsOp> {
  using RowLowering::RowLowering;

  static RowCost cost(Op) { return RowCost::Leads; }
  static RowAccess access(Op op, OpOperand &operand) {
    return {&operand == &op.getUpdatesMutable() ? Reach::Scattered : Reach::Buffer};
  }

  void emitKernels(KernelBuilder &kernels) {
    Runs runs(kernels, op.getOrder(), op.getStarts(), width(), elementTypeOf(op),
              [*this](Real total, Index slot, Index column) {
                Value update =
                    rows.element(op.getUpdates(), {rows.integer(op.getOrder(), slot), column});
                return total + Real::widened(b, update);
              });
    runs.sumChunks([](Index) { return true; });
    kernels.launch(rows.shapeOf(op)[0], kernels.groupBytes(), [&](ArrayRef<Index> row) {
      rows.markPooling();
      auto [begin, end] = runs.find(op.getRuns() ? rows.integer(op.getRuns(), row[0]) : row[0]);
      Row sum = runs.sum(begin, end);
      Real length = Real::fromIndex(b, elementTypeOf(op), max(end - begin, 1));
      kernels.handOver(row, {b, width(), [*this, sum, length](Index column) {
                               Real total(b, sum.at(column));
                               return op.getMean() ? total / length : total;
                             }});
    });
  }
};

} // namespace

void registerRunRows(DialectRegistry &registry) {
  attachRowLowerings<SluiceDialect, SumRunsLowering>(registry);
}

} // namespace sluice
