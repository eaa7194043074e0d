// Taking parts of tensors, and putting parts together.
#include "Rows/Parts.h"
#include "Rows/RowLowering.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;

namespace sluice {
namespace {

struct SliceAxis {
  Index offset, size, stride;
  bool isDropped;
};

template <typename Op>
SmallVector<SliceAxis> axesOf(RowBuilder &rows, Op op) {
  llvm::SmallBitVector dropped = op.getDroppedDims();
  SmallVector<SliceAxis> axes;
  for (auto [axis, offset, size, stride] :
       llvm::enumerate(op.getMixedOffsets(), op.getMixedSizes(), op.getMixedStrides()))
    axes.push_back({rows.indexOf(offset), rows.indexOf(size), rows.indexOf(stride), dropped[axis]});
  return axes;
}

Indices withColumn(Value tensor, ArrayRef<Index> position, Index column) {
  Indices index(position);
  if (rankOf(tensor) > 0)
    index.push_back(column);
  return index;
}

struct ExtractSliceLowering : RowLowering<ExtractSliceLowering, tensor::ExtractSliceOp> {
  using RowLowering::RowLowering;

  static bool keepsLastAxis(Op op) {
    return rankOf(op) > 0 && !op.getDroppedDims()[rankOf(op.getSource()) - 1];
  }

  static RowCost cost(Op) { return RowCost::Free; }

  static RowAccess access(Op op, OpOperand &) {
    if (!keepsLastAxis(op))
      return {Reach::Scattered};
    auto isWhole = [&](int64_t axis) {
      int64_t size = op.getStaticSizes()[axis];
      return op.getStaticOffsets()[axis] == 0 && op.getStaticStrides()[axis] == 1 &&
             ShapedType::isStatic(size) && size == op.getSourceType().getDimSize(axis) &&
             !op.getDroppedDims()[axis];
    };
    int64_t shared = 0;
    while (shared < rowRankOf(op) && isWhole(shared))
      ++shared;
    return {Reach::Rows, shared};
  }

  Index bytesRead(OpOperand &) { return rows.bytesOf(op); }

  Indices sourceIndex(ArrayRef<Index> position, Index column) const {
    Indices own = withColumn(op, position, column), index;
    const Index *next = own.begin();
    for (const SliceAxis &axis : axesOf(rows, op))
      index.push_back(axis.isDropped ? axis.offset : *next++ * axis.stride + axis.offset);
    return index;
  }

  Rows emitRows(ArrayRef<Index> position) {
    if (!keepsLastAxis(op))
      return {Row(b, width(), [*this, position = Indices(position)](Index column) {
        return rows.element(op.getSource(), sourceIndex(position, column));
      })};
    Indices index = sourceIndex(position, 0);
    Row source = rows.row(op.getSource(), ArrayRef(index).drop_back());
    SliceAxis last = axesOf(rows, op).back();
    if (last.stride.is(1))
      return {source.shifted(last.offset, width())};
    return {Row(b, width(), [source, last](Index column) {
      return source.at(column * last.stride + last.offset);
    })};
  }
};

/// A part of a row gives spans. Otherwise it decides element by element, in plain loops.
struct InsertSliceLowering : RowLowering<InsertSliceLowering, tensor::InsertSliceOp> {
  using RowLowering::RowLowering;

  static bool insertsSpans(Op op) {
    return rankOf(op) > 0 && op.getStaticStrides().back() == 1 &&
           !op.getDroppedDims()[rankOf(op) - 1];
  }

  static RowCost cost(Op op) { return insertsSpans(op) ? RowCost::PerRow : RowCost::PerElement; }
  static RowAccess access(Op op, OpOperand &operand) {
    if (!insertsSpans(op))
      return {Reach::Scattered};
    return {Reach::Rows, &operand == &op.getDestMutable() ? rowRankOf(op) : 0};
  }

  /// Whether the slice has these first coordinates, and what they are in it.
  std::pair<Condition, Indices> findInSlice(ArrayRef<Index> index) const {
    Indices inner;
    Condition isInside = true;
    for (auto [axis, position] : llvm::zip(axesOf(rows, op), index)) {
      Index distance = select(axis.stride < 0, axis.offset - position, position - axis.offset);
      Index steps = max(distance, 0) / max(axis.stride, 0 - axis.stride);
      isInside =
          isInside & (steps < axis.size) & equal(axis.offset + steps * axis.stride, position);
      if (!axis.isDropped)
        inner.push_back(steps);
    }
    return {isInside, inner};
  }

  bool comesInSpans() { return insertsSpans(op); }

  void emitSpans(ArrayRef<Index> position, SpanSink sink) {
    auto [isInside, inner] = findInSlice(position);
    SliceAxis last = axesOf(rows, op).back();
    // An empty slice may start anywhere.
    isInside = isInside & (last.size > 0);
    Index begin = select(isInside, last.offset, 0), end = select(isInside, begin + last.size, 0);
    Row around = rows.row(op.getDest(), position);
    sink(0, begin, around);
    emitWhen(b, isInside, [&, &inner = inner] {
      sink(last.offset, last.size,
           rows.row(op.getSource(), inner).shifted(0 - last.offset, width()));
    });
    sink(end, width() - end, around);
  }

  Rows emitRows(ArrayRef<Index> position) {
    if (insertsSpans(op))
      return RowLowering::emitRows(position);
    return {Row(b, width(), [*this, position = Indices(position)](Index column) {
      Indices index = withColumn(op, position, column);
      auto [isInside, inner] = findInSlice(index);
      return emitIf(
          b, isInside, [&, &inner = inner] { return Values{rows.element(op.getSource(), inner)}; },
          [&] { return Values{rows.element(op.getDest(), index)}; })[0];
    })};
  }
};

struct ConcatLowering : RowLowering<ConcatLowering, tensor::ConcatOp> {
  using RowLowering::RowLowering;

  /// Separate code for each part lets its producer fuse, but LLVM's compile time grows faster than
  /// the number of parts. The limit is lower for an unknown width, which takes several times the
  /// code.
  static bool hasTooManyParts(Op op) {
    return op.getInputs().size() > (op.getType().isDynamicDim(rankOf(op) - 1) ? 16 : 128);
  }

  static RowCost cost(Op) { return RowCost::PerRow; }
  static RowAccess access(Op op, OpOperand &) {
    return {hasTooManyParts(op) ? Reach::Buffer : Reach::Rows, static_cast<int64_t>(op.getDim())};
  }

  bool comesInSpans() { return true; }

  void emitSpans(ArrayRef<Index> position, SpanSink sink) {
    if (hasTooManyParts(op))
      emitSharedCode(position, sink);
    else
      emitCodeForEachPart(position, sink);
  }

  void emitSharedCode(ArrayRef<Index> position, SpanSink sink) const {
    size_t axis = op.getDim();
    Indices extents;
    for (Value part : op.getInputs())
      extents.push_back(rows.shapeOf(part)[axis]);
    Indices starts = startsAtLaunch(rows, extents);
    if (axis == position.size())
      return emitFor(b, 0, std::ssize(extents), [&](Index part) {
        Index start = pick(b, part, starts), length = pick(b, part, extents);
        sink(start, length,
             pickRow(rows, op.getInputs(), part, position, length).shifted(0 - start, width()));
      });
    Index part = findPart(b, position[axis], starts);
    Indices inner(position);
    inner[axis] = position[axis] - pick(b, part, starts);
    sink(0, width(), pickRow(rows, op.getInputs(), part, inner, width()));
  }

  void emitCodeForEachPart(ArrayRef<Index> position, SpanSink sink) const {
    Index offset = 0;
    for (Value part : op.getInputs()) {
      Index extent = rows.shapeOf(part)[op.getDim()];
      if (op.getDim() == position.size()) {
        rows.spans(part, position, [&](Index start, Index length, const Row &values) {
          sink(start + offset, length, values.shifted(0 - offset, width()));
        });
      } else {
        Indices inner(position);
        inner[op.getDim()] = position[op.getDim()] - offset;
        emitBranches(
            b, inRange(inner[op.getDim()], extent), [&] { rows.spans(part, inner, sink); }, [] {});
      }
      offset = offset + extent;
    }
  }
};

} // namespace

void registerSliceRows(DialectRegistry &registry) {
  attachRowLowerings<tensor::TensorDialect, ConcatLowering, ExtractSliceLowering,
                     InsertSliceLowering>(registry);
}

} // namespace sluice
