#include "Rows/ColumnTotals.h"
#include "Rows/RowLowering.h"
#include "Support/Rescaling.h"

using namespace mlir;

namespace sluice {
namespace {

/// Below this, to sum in f64 costs less than to find out whether f32 would do.
constexpr int64_t minSingleColumns = 8;

struct TotalLowering : RowLowering<TotalLowering, TotalOp> {
  using RowLowering::RowLowering;

  static bool isAlongRows(Op op) { return llvm::is_contained(op.getAxes(), rowRankOf(op)); }

  static RowCost cost(Op op) { return isAlongRows(op) ? RowCost::PerRow : RowCost::Leads; }
  static RowAccess access(Op op, OpOperand &operand) {
    return isAlongRows(op) ? sameRowAccess(operand.get()) : RowAccess{Reach::Rows};
  }

  /// Sums the squares in f32, and again in f64 if they are too large or too small for f32.
  Real sumSquares(const Row &x) const {
    Type single = b.getF32Type(), wide = b.getF64Type();
    auto sumIn = [&](Type type) {
      return sumColumns(b, x.width(), type, [&](Index column, Real total) {
        Real element = x.realAt(column).to(type);
        return fma(element, element, total);
      });
    };
    Condition isLong = x.width() >= minSingleColumns;
    if (isLong.is(false))
      return sumIn(wide);
    Real quick = sumIn(single);
    return redoUnless(b, isLong & Rescaling(single, 0).isInRange(quick), quick.to(wide),
                      [&] { return Reals{sumIn(wide)}; })[0];
  }

  Rows emitRows(ArrayRef<Index> position) {
    Rows inputs;
    for (Value input : op.getInputs())
      inputs.push_back(rows.keptRow(input, position));
    if (op.getKind() == Reduction::Squares)
      return {Row::splat(b, 1, sumSquares(inputs[0]))};
    bool isMax = op.getKind() == Reduction::Max;
    Real total = reduceColumns(b, rows.widthOf(op.getInputs()[0]),
                               Real::constant(b, elementTypeOf(op), isMax ? -infinity : 0),
                               [&](Index column, ArrayRef<Real> so) {
                                 Real x = inputs[0].realAt(column);
                                 if (inputs.size() == 2)
                                   return Reals{fma(x, inputs[1].realAt(column), so[0])};
                                 return Reals{isMax ? maximum(so[0], x) : so[0] + x};
                               })[0];
    return {Row::splat(b, 1, total)};
  }

  Row termAt(ArrayRef<Index> position) const {
    Row first = rows.row(op.getInputs().front(), position);
    if (op.getKind() == Reduction::Squares)
      return {b, width(), [first, wide = b.getF64Type()](Index column) {
                Real x = first.realAt(column).to(wide);
                return x * x;
              }};
    if (op.getKind() != Reduction::Dot)
      return first;
    Row second = rows.row(op.getInputs().back(), position);
    return {b, width(), [first, second](Index column) {
              Real x = first.realAt(column);
              return x * second.realAt(column);
            }};
  }

  void emitKernels(KernelBuilder &kernels) {
    Indices batch = rows.shapeOf(op), extents = rows.shapeOf(op.getInputs()[0]), reduced;
    batch.truncate(rowRankOf(op));
    for (int64_t axis : op.getAxes())
      reduced.push_back(extents[axis]);
    ColumnTotals(kernels, op.getKind(), elementTypeOf(op),
                 {batch, saturatingProduct(reduced), width(), 1, reduced.size() < batch.size()})
        .emit(
            [&](ArrayRef<Index> position, Index row) {
              Indices source(position);
              for (auto [axis, index] : llvm::zip_equal(op.getAxes(), delinearize(row, reduced)))
                source[axis] = index;
              return Rows{termAt(source)};
            },
            [&](ArrayRef<Index> position, const Rows &totals) {
              kernels.handOver(position, totals.front());
            });
  }
};

} // namespace

void registerTotalRows(DialectRegistry &registry) {
  attachRowLowerings<SluiceDialect, TotalLowering>(registry);
}

} // namespace sluice
