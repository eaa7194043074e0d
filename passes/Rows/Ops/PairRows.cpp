// The dot products of all pairs of a sample's vectors. Each band of 16 vectors meets only the
// panels that reach into the triangle.
#include "Rows/Panels.h"
#include "Rows/RowLowering.h"

using namespace mlir;

namespace sluice {
namespace {

struct PairDotsLowering : RowLowering<PairDotsLowering, PairDotsOp> {
  using RowLowering::RowLowering;

  static RowCost cost(Op) { return RowCost::PerRow; }
  static RowAccess access(Op, OpOperand &) { return {Reach::Rows, 1}; }

  bool comesInSpans() { return true; }

  Buffer multiply(ArrayRef<Index> position) const {
    Type type = elementTypeOf(op);
    Index count = op.getCount(), length = rows.widthOf(op.getInput()), depth,
          bands = divideCeil(count, panelColumns);
    rows.atLaunch([&] { depth = length / count; });
    StoredRow own = allocateScratch(b, length, type);
    copyRow(rows, op.getInput(), position, own);
    Corner vectors{own.buffer, 0, depth};
    Value panels = allocateScratchBlock(b, {bands, depth, panelColumns}, type).value();
    transposeBlock(b, vectors, Corner::ofPanels(b, panels, 0, 0), count, depth);
    Buffer dots = allocateScratchBlock(b, {count, bands * panelColumns}, type);
    emitFor(b, 0, bands, [&](Index band) {
      Index first = band * panelColumns, begin = op.getUpper() ? band : 0,
            end = op.getUpper() ? bands : band + 1;
      Corner others = Corner::ofPanels(b, panels, begin, 0);
      multiplyBlock(b, vectors + first * depth, others,
                    Corner::ofRows(b, dots.value(), {first, begin * panelColumns}),
                    min(count - first, panelColumns), depth, end - begin, /*adds=*/false, others);
    });
    return dots;
  }

  void emitSpans(ArrayRef<Index> position, SpanSink sink) {
    rows.markPooling();
    Buffer dots = multiply(position);
    int64_t count = op.getCount(), diagonal = op.getDiagonal() ? 1 : 0;
    emitFold(b, 0, count, 0, [&](Index vector, Index start) {
      Index begin = op.getUpper() ? vector + (1 - diagonal) : 0,
            end = op.getUpper() ? count : vector + diagonal;
      sink(start, end - begin, dots.row(vector).asRow(b, count).shifted(begin - start, width()));
      return start + (end - begin);
    });
  }
};

} // namespace

void registerPairRows(DialectRegistry &registry) {
  attachRowLowerings<SluiceDialect, PairDotsLowering>(registry);
}

} // namespace sluice
