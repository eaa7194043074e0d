// The pads that repeat elements, as PyTorch takes them apart.
#include "Prepare/Gathers.h"

using namespace mlir;

namespace sluice {
namespace {

/// How a gather's index follows one axis.
struct Border {
  PadMode mode;
  int64_t low;
};

/// The `low` of `position - low`.
std::optional<int64_t> findShift(const Formula &formula, unsigned axis) {
  if (followsLoop(formula.withoutIndexCasts(), axis))
    return 0;
  for (const auto &[position, shift] : operandsOf<arith::AddIOp>(formula))
    if (int64_t amount = shift.asInteger().value_or(1);
        amount <= 0 && amount > -sizeLimit && followsLoop(position.withoutIndexCasts(), axis))
      return -amount;
  return std::nullopt;
}

/// The `x` of `last - abs(x)`.
std::optional<Formula> findMirrored(const Formula &formula, int64_t last) {
  for (const auto &[end, distance] : operandsOf<arith::SubIOp>(formula))
    if (end.asInteger() == last)
      return operandOf<math::AbsIOp>(distance);
  return std::nullopt;
}

std::optional<Border> findBorder(const Formula &given, unsigned axis, int64_t last) {
  std::optional<FormulaPair> wrapped = asWrapped(given);
  Formula index = wrapped ? wrapped->first : given;
  if (std::optional<Formula> once = findMirrored(index, last))
    if (std::optional<Formula> twice = findMirrored(*once, last))
      if (std::optional<int64_t> low = findShift(*twice, axis))
        return Border{PadMode::Reflect, *low};
  for (const auto &[floored, ceiling] : operandsOf<arith::MinSIOp>(index))
    for (const auto &[shifted, floor] : operandsOf<arith::MaxSIOp>(floored))
      if (std::optional<int64_t> low = findShift(shifted, axis);
          low && floor.asInteger() == 0 && ceiling.asInteger() == last)
        return Border{PadMode::Replicate, *low};
  return std::nullopt;
}

/// A pad of other axes before it joins this one.
Value buildPad(Emitter &b, Type type, PadMode mode, Value input, Axes low, Axes high) {
  auto before = input.getDefiningOp<PadOp>();
  auto isApart = [&](int64_t axis) {
    return (low[axis] == 0 && high[axis] == 0) ||
           (before.getStaticLow()[axis] == 0 && before.getStaticHigh()[axis] == 0);
  };
  if (before && before.getMode() == mode && before->getNumOperands() == 1 &&
      llvm::all_of(llvm::seq(rankOf(input)), isApart)) {
    for (int64_t axis : llvm::seq(rankOf(input))) {
      low[axis] += before.getStaticLow()[axis];
      high[axis] += before.getStaticHigh()[axis];
    }
    input = before.getInput();
  }
  return PadOp::create(b, type, mode, input, getAsIndexOpFoldResult(b.getContext(), low),
                       getAsIndexOpFoldResult(b.getContext(), high));
}

bool areSame(ArrayRef<Index> lhs, ArrayRef<Index> rhs) {
  return llvm::equal(lhs, rhs, std::mem_fn(&Index::sameAs));
}

} // namespace

Value GatherRaiser::raisePad(linalg::GenericOp op, const Gather &gather) const {
  Indices inner = shapes.shapeOf(gather.source), outer = shapes.shapeOf(op.getResult(0));
  if (inner.size() != outer.size())
    return nullptr;
  Axes low(inner.size()), high(inner.size());
  std::optional<PadMode> mode;
  for (auto [axis, index] : llvm::enumerate(gather.index)) {
    if (followsLoop(index, axis) && inner[axis].sameAs(outer[axis]))
      continue;
    int64_t extent = inner[axis].constant().value_or(0);
    std::optional<Border> border = findBorder(index, axis, extent - 1);
    if (extent == 0 || !border || mode.value_or(border->mode) != border->mode)
      return nullptr;
    mode = border->mode;
    low[axis] = border->low;
    high[axis] = outer[axis].constant().value_or(-1) - extent - low[axis];
    if (high[axis] < 0 || (mode == PadMode::Reflect && std::max(low[axis], high[axis]) >= extent))
      return nullptr;
  }
  return mode ? buildPad(graph.b, op.getType(0), *mode, gather.source, low, high) : nullptr;
}

/// The input goes into the middle of a larger tensor. Then each border is copied from the other
/// side, across all of the other axes, so the corners come out right in any order.
Value GatherRaiser::raiseCircularPad(tensor::InsertSliceOp last) const {
  Emitter &b = graph.b;
  int64_t rank = rankOf(last);
  auto isPlain = [&](tensor::InsertSliceOp op) {
    return op && op.hasUnitStride() && op.getOffsets().empty() && rankOf(op.getSource()) == rank;
  };
  SmallVector<std::pair<tensor::ExtractSliceOp, tensor::InsertSliceOp>> copies;
  tensor::InsertSliceOp middle = last;
  for (; isPlain(middle) && std::ssize(copies) < 2 * rank;
       middle = middle.getDest().getDefiningOp<tensor::InsertSliceOp>()) {
    auto read = middle.getSource().getDefiningOp<tensor::ExtractSliceOp>();
    if (!read || read.getSource() != middle.getDest() || !read.hasUnitStride())
      break;
    copies.emplace_back(read, middle);
  }
  if (copies.empty() || !isPlain(middle))
    return nullptr;

  // It may get there in steps, one for each axis. Whatever lies around it is overwritten.
  Value input;
  Axes low(rank), high(rank);
  for (; isPlain(middle); middle = input.getDefiningOp<tensor::InsertSliceOp>()) {
    for (auto [sum, offset] : llvm::zip(low, middle.getStaticOffsets()))
      sum += offset;
    input = middle.getSource();
  }
  Indices inner = shapes.shapeOf(input), outer = shapes.shapeOf(last);
  size_t borders = 0;
  for (int64_t axis = 0; axis < rank; ++axis) {
    if (inner[axis].sameAs(outer[axis]))
      continue;
    int64_t extent = inner[axis].constant().value_or(0);
    high[axis] = outer[axis].constant().value_or(-1) - extent - low[axis];
    auto isCopied = [&](int64_t from, int64_t to, int64_t count) {
      Axes source(rank), target(rank);
      Indices sizes = outer;
      std::tie(source[axis], target[axis], sizes[axis]) = std::tuple(from, to, count);
      borders += count > 0 ? 1 : 0;
      return count == 0 || (count <= extent && llvm::any_of(copies, [&](auto copy) {
                              return copy.first.getStaticOffsets() == ArrayRef(source) &&
                                     copy.second.getStaticOffsets() == ArrayRef(target) &&
                                     areSame(shapes.shapeOf(copy.first), sizes);
                            }));
    };
    if (high[axis] < 0 || !isCopied(extent, 0, low[axis]) ||
        !isCopied(low[axis], low[axis] + extent, high[axis]))
      return nullptr;
  }
  if (borders != copies.size())
    return nullptr;
  return buildPad(b, last.getType(), PadMode::Circular, input, low, high);
}

} // namespace sluice
