// Reshapes are index arithmetic, not views, so they work at any row stride.
#include "Rows/RowLowering.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;

namespace sluice {
namespace {

/// The leading axes that a reshape leaves alone, short of the last.
template <typename Op>
int64_t countUntouchedAxes(Op op) {
  SmallVector<ReassociationIndices, 4> groups = op.getReassociationIndices();
  int64_t count = 0;
  while (count + 1 < std::ssize(groups) && groups[count].size() == 1)
    ++count;
  return count;
}

ArrayRef<Index> slice(ArrayRef<Index> all, const ReassociationIndices &group) {
  return all.slice(group.front(), group.size());
}

struct CastLowering : RowLowering<CastLowering, tensor::CastOp> {
  using RowLowering::RowLowering;

  static RowCost cost(Op) { return RowCost::Free; }
  static RowAccess access(Op, OpOperand &operand) { return sameRowAccess(operand.get()); }

  Rows emitRows(ArrayRef<Index> position) {
    return {rows.row(op.getSource(), position).shifted(0, width())};
  }
  bool comesInSpans() { return rows.comesInSpans(op.getSource()); }
  void emitSpans(ArrayRef<Index> position, SpanSink sink) {
    rows.spans(op.getSource(), position, sink);
  }
};

struct KeepRowsLowering : RowLowering<KeepRowsLowering, KeepRowsOp> {
  using RowLowering::RowLowering;

  static RowCost cost(Op) { return RowCost::PerRow; }
  static RowAccess access(Op, OpOperand &operand) { return sameRowAccess(operand.get()); }

  Rows emitRows(ArrayRef<Index> position) { return {rows.keptRow(op.getInput(), position)}; }
};

struct CollapseLowering : RowLowering<CollapseLowering, tensor::CollapseShapeOp> {
  using RowLowering::RowLowering;

  /// What a row of the result is made of.
  enum class Form : uint8_t { OneRow, SeveralRows, Elements };

  static Form formOf(Op op) {
    if (rankOf(op) == 0)
      return Form::Elements;
    size_t joined = op.getReassociationIndices().back().size();
    ArrayRef<int64_t> extents = op.getSrcType().getShape().take_back(joined);
    if (llvm::all_of(extents.drop_back(), [](int64_t extent) { return extent == 1; }))
      return Form::OneRow;
    return extents.back() == 1 ? Form::Elements : Form::SeveralRows;
  }

  static RowCost cost(Op op) {
    return formOf(op) == Form::SeveralRows ? RowCost::PerRow : RowCost::Free;
  }

  static RowAccess access(Op op, OpOperand &) {
    if (formOf(op) == Form::Elements)
      return {Reach::Scattered};
    return {Reach::Rows, countUntouchedAxes(op), formOf(op) == Form::OneRow};
  }

  Indices sourceIndex(ArrayRef<Index> position, Index column) const {
    Indices extents = rows.shapeOf(op.getSrc()), index;
    for (auto [axis, group] : llvm::enumerate(op.getReassociationIndices()))
      index.append(
          delinearize(axis < position.size() ? position[axis] : column, slice(extents, group)));
    index.resize(extents.size(), 0);
    return index;
  }

  Indices firstSourceRow(ArrayRef<Index> position) const {
    Indices index = sourceIndex(position, 0);
    index.pop_back();
    return index;
  }

  Rows emitRows(ArrayRef<Index> position) {
    switch (formOf(op)) {
    case Form::OneRow:
      return {rows.row(op.getSrc(), firstSourceRow(position))};
    case Form::SeveralRows: {
      if (!rows.bufferOf(op.getSrc()))
        return RowLowering::emitRows(position);
      Indices extents = rows.shapeOf(op.getSrc());
      ArrayRef<Index> joined = slice(extents, op.getReassociationIndices().back()).drop_back();
      return {rows.joinRows(op.getSrc(), firstSourceRow(position), joined).shifted(0, width())};
    }
    case Form::Elements:
      return {Row(b, width(), [*this, position = Indices(position)](Index column) {
        return rows.element(op.getSrc(), sourceIndex(position, column));
      })};
    }
    llvm_unreachable("unknown form");
  }

  bool comesInSpans() {
    return formOf(op) == Form::SeveralRows ||
           (formOf(op) == Form::OneRow && rows.comesInSpans(op.getSrc()));
  }

  void emitSpans(ArrayRef<Index> position, SpanSink sink) {
    ReassociationIndices joined = op.getReassociationIndices().back();
    Indices extents = rows.shapeOf(op.getSrc()), source = firstSourceRow(position);
    ArrayRef<Index> inner = slice(extents, joined).drop_back();
    Index sourceWidth = extents.back();
    emitFor(b, 0, saturatingProduct(inner), [&](Index number) {
      llvm::copy(delinearize(number, inner), source.begin() + joined.front());
      Index offset = number * sourceWidth;
      rows.spans(op.getSrc(), source, [&](Index start, Index length, const Row &values) {
        sink(start + offset, length, values.shifted(0 - offset, width()));
      });
    });
  }
};

struct ExpandLowering : RowLowering<ExpandLowering, tensor::ExpandShapeOp> {
  using RowLowering::RowLowering;

  static bool keepsRows(Op op) {
    if (rankOf(op.getSrc()) == 0)
      return true;
    size_t split = op.getReassociationIndices().back().size();
    return llvm::all_of(op.getResultType().getShape().take_back(split).drop_back(),
                        [](int64_t extent) { return extent == 1; });
  }

  static RowCost cost(Op) { return RowCost::Free; }

  static RowAccess access(Op op, OpOperand &) {
    return {keepsRows(op) ? Reach::Rows : Reach::Pieces, countUntouchedAxes(op), keepsRows(op)};
  }

  /// The source's row, and the column at which this row of the result starts in it.
  std::pair<Indices, Index> locate(ArrayRef<Index> position) const {
    Indices extents = rows.shapeOf(op), index(position), source;
    index.emplace_back(0);
    for (const ReassociationIndices &group : op.getReassociationIndices())
      source.push_back(linearize(slice(index, group), slice(extents, group)));
    Index column = source.empty() ? Index(0) : source.pop_back_val();
    return {source, keepsRows(op) ? Index(0) : column};
  }

  Rows emitRows(ArrayRef<Index> position) {
    auto [source, column] = locate(position);
    return {rows.row(op.getSrc(), source).shifted(column, width())};
  }
  bool comesInSpans() { return keepsRows(op) && rows.comesInSpans(op.getSrc()); }
  void emitSpans(ArrayRef<Index> position, SpanSink sink) {
    rows.spans(op.getSrc(), locate(position).first, sink);
  }
};

} // namespace

void registerReshapeRows(DialectRegistry &registry) {
  attachRowLowerings<SluiceDialect, KeepRowsLowering>(registry);
  attachRowLowerings<tensor::TensorDialect, CastLowering, CollapseLowering, ExpandLowering>(
      registry);
}

} // namespace sluice
