// What the gradient of a bag must know about its members.
#include "Rows/Offsets.h"
#include "Rows/RowLowering.h"

using namespace mlir;

namespace sluice {
namespace {

struct BagNumbersLowering : RowLowering<BagNumbersLowering, BagNumbersOp> {
  using RowLowering::RowLowering;

  static RowCost cost(Op) { return RowCost::Whole; }
  static RowAccess access(Op, OpOperand &) { return {Reach::Repeated}; }

  Index bytesRead(OpOperand &operand) {
    return &operand == &op.getIdsMutable() ? 0 : rows.bytesOf(operand.get());
  }

  void emitPrologue() { Offsets(rows, op).checkEnds(); }

  void emitKernels(KernelBuilder &kernels) {
    Offsets offsets(rows, op);
    Buffer numbers = kernels.bufferFor(op);
    auto fill = [&](Index begin, Index end, Index bag) {
      writeSpan(b, numbers.row({}), begin, end - begin, Row::splat(b, width(), toI64(b, bag)));
    };
    kernels.launchSerial(max(offsets.numBags(), 1), kernels.groupBytes(), [&](ArrayRef<Index> bag) {
      emitBranches(
          b, offsets.numBags() > 0,
          [&] {
            auto [begin, end] = offsets.find(bag[0]);
            fill(begin, end, bag[0]);
          },
          [&] { fill(0, width(), -1); });
    });
  }
};

struct BagWinnersLowering : RowLowering<BagWinnersLowering, BagWinnersOp> {
  using RowLowering::RowLowering;

  static RowCost cost(Op) { return RowCost::PerRow; }
  static RowAccess access(Op, OpOperand &) { return {Reach::Repeated}; }

  Rows emitRows(ArrayRef<Index> position) {
    auto bag = Offsets(rows, op).find(position[0]);
    return {Row(b, width(), [*this, bag](Index column) {
      Values none{emitZero(b, accumulationType(elementTypeOf(op.getRows()))), toI64(b, -1)};
      return emitFor(b, bag.first, bag.second, 1, none, [&](Index slot, ValueRange best) {
        Real value = Real::widened(b, rows.element(op.getRows(), {slot, column})),
             leader(b, best[0]);
        Condition isFirst(
            b, arith::CmpIOp::create(b, arith::CmpIPredicate::eq, best[1], none[1]).getResult());
        Condition counts = rows.integer(op.getIds(), slot) >= 0;
        Condition wins = counts & (isFirst | (value > leader));
        return Values{select(wins, value, leader),
                      arith::SelectOp::create(b, wins.toValue(b), toI64(b, slot), best[1])};
      })[1];
    })};
  }
};

} // namespace

void registerBagRows(DialectRegistry &registry) {
  attachRowLowerings<SluiceDialect, BagNumbersLowering, BagWinnersLowering>(registry);
}

} // namespace sluice
