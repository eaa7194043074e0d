#include "Graph/Moves.h"
#include "Fail.h"
#include "Graph/Elementwise.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

using namespace mlir;

namespace sluice::graph {
namespace {

/// The known tensor that has, at each position of `shape`, the element that `locate` turns that
/// position into.
Tensor rearranged(const Tensor &tensor, ArrayRef<Extent> shape,
                  function_ref<void(SmallVector<int64_t> &)> locate) {
  auto strides = computeStrides(writtenShape(shape));
  auto ownStrides = computeStrides(writtenShape(tensor.shape()));
  std::vector<Element> elements;
  for (int64_t place = 0; place < *product(shape).constant(); ++place) {
    SmallVector<int64_t> at = mlir::delinearize(place, strides);
    locate(at);
    elements.push_back((*tensor.elements())[mlir::linearize(at, ownStrides)]);
  }
  return tensor.builder().known(tensor.type(), shape, std::move(elements));
}

Value castTo(Emitter &b, Value tensor, ArrayRef<int64_t> shape) {
  auto type = cast<RankedTensorType>(tensor.getType());
  if (failed(verifyCompatibleShape(type.getShape(), shape)))
    fail(llvm::formatv("{0} does not have the shape of {1}", type, type.clone(shape)));
  return type.getShape() == shape ? tensor : tensor::CastOp::create(b, type.clone(shape), tensor);
}

/// Some axes of the old shape, and the new ones that they become.
struct Run {
  ArrayRef<Extent> before, after;
};

/// Cuts both shapes into the shortest runs whose products are known to be equal.
SmallVector<Run> matchRuns(ArrayRef<Extent> before, ArrayRef<Extent> after) {
  auto cutAt = [&](size_t left, size_t right) {
    SmallVector<Run> runs = matchRuns(before.take_front(left), after.take_front(right));
    runs.append(matchRuns(before.drop_front(left), after.drop_front(right)));
    return runs;
  };
  if (std::min(before.size(), after.size()) > 1 && before.back() == after.back() &&
      before.back() != 0)
    return cutAt(before.size() - 1, after.size() - 1);
  for (size_t length = 2; length + 1 < before.size() + after.size(); ++length)
    for (size_t left = 1; left < std::min(length, before.size()); ++left) {
      size_t right = length - left;
      Extent count = product(before.take_front(left));
      if (right < after.size() && count != 0 && count == product(after.take_front(right)))
        return cutAt(left, right);
    }
  return {{before, after}};
}

/// For an op that joins or splits each of these runs of axes: its groups, and its shorter shape.
std::pair<SmallVector<ReassociationIndices>, SmallVector<int64_t>> joined(ArrayRef<Shape> runs) {
  SmallVector<ReassociationIndices> groups;
  SmallVector<int64_t> shape;
  for (int64_t axis = 0; const Shape &run : runs) {
    groups.push_back(llvm::to_vector<2>(llvm::seq(axis, axis + std::ssize(run))));
    axis += std::ssize(run);
    shape.push_back(areFixed(run) ? *product(run).constant() : ShapedType::kDynamic);
  }
  return {groups, shape};
}

/// Works out an extent of -1.
Shape completed(const Tensor &tensor, ArrayRef<Extent> given) {
  Shape shape(given);
  Extent total = product(tensor.shape());
  if (auto *open = llvm::find(shape, -1); open != shape.end()) {
    Extent rest = -product(shape);
    if (llvm::count(shape, -1) > 1 || rest == 0)
      fail("the extent -1 of a reshape is ambiguous");
    *open = floorDivide(total, rest);
  }
  tensor.builder().typeOf(tensor.type(), shape);
  if (Extent wanted = product(shape); !total.isOpen() && !wanted.isOpen() && total != wanted)
    fail(shapeText(tensor.shape()) + " cannot be reshaped to " + shapeText(given));
  return shape;
}

} // namespace

Tensor withShape(const Tensor &tensor, ArrayRef<Extent> shape) {
  if (ArrayRef(tensor.shape()) == shape)
    return tensor;
  Builder &builder = tensor.builder();
  return builder.wrap(
      castTo(builder.b, tensor.value(), builder.typeOf(tensor.type(), shape).getShape()), shape);
}

Tensor reshape(const Tensor &tensor, ArrayRef<Extent> given) {
  Builder &builder = tensor.builder();
  Shape shape = completed(tensor, given);
  if (shape == tensor.shape())
    return tensor;
  if (tensor.elements() && areFixed(shape))
    return builder.known(tensor.type(), shape, *tensor.elements());
  if (tensor.uniformElement() && product(shape) == product(tensor.shape()))
    return builder.full(tensor.type(), shape, *tensor.uniformElement());

  Emitter &b = builder.b;
  Value value = tensor.value();
  SmallVector<Shape> sources, parts;
  Shape split;
  if (shape.empty() || tensor.rank() == 0) {
    value = castTo(b, value, SmallVector<int64_t>(tensor.rank(), 1));
    split.assign(shape.size(), 1);
    for (const Extent &extent : shape)
      builder.sizes.requireEqual(extent, 1, "one element is reshaped to several, or to none");
  } else {
    for (auto [before, after] : matchRuns(tensor.shape(), shape)) {
      sources.emplace_back(before);
      Shape &part = parts.emplace_back(after);
      // Only a split checks one open extent against another.
      if (after.size() == 1 && after[0].isOpen() && product(before) != after[0])
        part.insert(part.begin(), 1);
      split.append(part);
    }
  }
  if (auto [groups, narrow] = joined(sources); std::ssize(sources) < tensor.rank())
    value = tensor::CollapseShapeOp::create(
        b, RankedTensorType::get(narrow, tensor.type()),
        shape.empty() ? value : castTo(b, value, writtenShape(tensor.shape())), groups);
  auto [groups, narrow] = joined(parts);
  value = castTo(b, value, narrow);
  if (split.size() > parts.size())
    value = tensor::ExpandShapeOp::create(b, builder.typeOf(tensor.type(), split), value, groups,
                                          builder.sizes.mixed(split));
  Tensor result = builder.wrap(value, split);
  return split.size() == shape.size() ? withShape(result, shape) : reshape(result, shape);
}

Tensor transpose(const Tensor &tensor, ArrayRef<int64_t> given) {
  Axes order =
      llvm::map_to_vector(given, [&](int64_t axis) { return axisOf(axis, tensor.rank()); });
  if (std::ssize(order) != tensor.rank() || !isPermutationVector(order))
    fail("expects each of the " + Twine(tensor.rank()) + " axes once");
  if (llvm::is_sorted(order))
    return tensor;
  Shape shape(applyPermutation(ArrayRef(tensor.shape()), order));
  Axes loops = invertPermutationVector(order);
  if (tensor.elements())
    return rearranged(tensor, shape, [&](Axes &at) { at = applyPermutation(at, loops); });
  return generate(tensor.builder(), tensor.type(), shape, {{tensor, loops}},
                  [](Emitter &, Scalars x) { return x[0]; });
}

Tensor moveAxes(const Tensor &tensor, ArrayRef<int64_t> axes, int64_t first) {
  Axes order = llvm::filter_to_vector(
      llvm::seq(tensor.rank()), [&](int64_t axis) { return !llvm::is_contained(axes, axis); });
  order.insert(order.begin() + first, axes.begin(), axes.end());
  return transpose(tensor, order);
}

Tensor broadcastTo(const Tensor &tensor, ArrayRef<Extent> shape) {
  if (ArrayRef(tensor.shape()) == shape)
    return tensor;
  Builder &builder = tensor.builder();
  Read read = broadcastRead(tensor, shape);
  if (tensor.uniformElement() && product(tensor.shape()) == 1)
    return builder.full(tensor.type(), shape, *tensor.uniformElement());
  if (tensor.elements() && isSmall(shape))
    return builder.known(tensor.type(), shape, broadcastElements(tensor, shape));
  return generate(builder, tensor.type(), shape, read, [](Emitter &, Scalars x) { return x[0]; });
}

Tensor concat(ArrayRef<Tensor> parts, int64_t axis) {
  const Tensor &first = parts.front();
  Builder &builder = first.builder();
  axis = axisOf(axis, first.rank());
  Shape shape = first.shape();
  for (const Tensor &part : parts.drop_front()) {
    bool fits = part.rank() == first.rank() && part.type() == first.type();
    for (auto [number, extent, own] : llvm::zip(llvm::seq(first.rank()), shape, part.shape()))
      if (number == axis)
        extent = extent + own;
      else if (extent.isOpen())
        extent = own.isOpen() ? extent : own;
      else
        fits = fits && (own.isOpen() || own == extent);
    if (!fits)
      fail("cannot join " + typeText(first.type()) + shapeText(first.shape()) + " and " +
           typeText(part.type()) + shapeText(part.shape()) + " along axis " + Twine(axis));
  }
  if (isSmall(shape) && llvm::all_of(parts, std::mem_fn(&Tensor::elements))) {
    std::vector<Element> elements;
    int64_t rows = *product(ArrayRef(shape).take_front(axis)).constant();
    for (int64_t row = 0; row < rows; ++row)
      for (const Tensor &part : parts) {
        size_t width = part.elements()->size() / rows;
        llvm::append_range(elements, ArrayRef(*part.elements()).slice(row * width, width));
      }
    return builder.known(first.type(), shape, std::move(elements));
  }
  auto values = llvm::map_to_vector(parts, std::mem_fn(&Tensor::value));
  return builder.wrap(
      tensor::ConcatOp::create(builder.b, builder.typeOf(first.type(), shape), axis, values),
      shape);
}

Tensor take(const Tensor &tensor, int64_t axis, const Extent &first, const Extent &count,
            int64_t step) {
  Extent extent = tensor.shape()[axis];
  if (first == 0 && count == extent && step == 1)
    return tensor;
  Builder &builder = tensor.builder();
  Shape firsts(tensor.rank(), 0), counts = tensor.shape(), steps(tensor.rank(), 1);
  std::tie(firsts[axis], counts[axis], steps[axis]) = std::tuple(first, count, step);
  RankedTensorType type = builder.typeOf(tensor.type(), counts);
  if (llvm::is_contained(counts, 0))
    return builder.full(tensor.type(), counts, Extent(0));
  for (const Extent &end : {first, first + (count - 1) * step})
    if (!end.isOpen() &&
        (!end.isCount() || *end.constant() >= extent.constant().value_or(sizeLimit)))
      fail("the position " + Twine(*end.constant()) + " is outside axis " + Twine(axis) + " of " +
           shapeText(tensor.shape()));
  if (tensor.elements() && areFixed({first, count}))
    return rearranged(tensor, counts,
                      [&](Axes &at) { at[axis] = *first.constant() + at[axis] * step; });
  Sizes &sizes = builder.sizes;
  Value source = tensor.value();
  auto [offsets, lengths] = std::pair{sizes.mixed(firsts), sizes.mixed(counts)};
  return builder.wrap(
      tensor::ExtractSliceOp::create(builder.b, type, source, offsets, lengths, sizes.mixed(steps)),
      counts);
}

Tensor slice(const Tensor &tensor, int64_t axis, const Extent &start, const Extent &stop,
             int64_t step) {
  if (step == 0)
    fail("the step of a slice is 0");
  step = std::clamp(step, -sizeLimit / 2, sizeLimit / 2);
  Extent extent = tensor.shape()[axis];
  // An open extent is taken not to be empty here, so that the result can be broadcast.
  bool isLast = start == -1 && stop.constant().value_or(0) >= INT32_MAX;
  if ((isLast || (start == 0 && stop == 1)) && step == 1 && extent.isOpen())
    return take(tensor, axis, isLast ? extent - 1 : 0, 1);
  Extent low = step > 0 ? 0 : -1, high = step > 0 ? extent : extent - 1;
  auto place = [&](Extent bound) -> Extent {
    if (int64_t number = bound.constant().value_or(0); number >= sizeLimit || number <= -sizeLimit)
      return number > 0 ? high : low;
    if (bound == 0 && step > 0)
      return 0;
    // A negative bound counts from the end.
    bound = bound - extent * larger(smaller(bound, 0), -1);
    return smaller(larger(bound, low), high);
  };
  Extent first = place(start), end = place(stop);
  if (step < 0)
    first = smaller(larger(first, 0), high);
  Extent span = step > 0 ? end - first : first - end;
  return take(tensor, axis, first,
              larger(floorDivide(span + (std::abs(step) - 1), std::abs(step)), 0), step);
}

Value onlyElement(const Tensor &tensor) {
  Builder &builder = tensor.builder();
  Tensor single = reshape(tensor, {});
  if (const Element *element = single.uniformElement())
    return Scalar::of(builder.b, builder.sizes, *element, tensor.type()).value;
  return tensor::ExtractOp::create(builder.b, single.value(), ValueRange());
}

Tensor pad(const Tensor &tensor, PadMode mode, ArrayRef<Extent> low, ArrayRef<Extent> high,
           Value fill) {
  Builder &builder = tensor.builder();
  Emitter &b = builder.b;
  OperandGroup open[2];
  SmallVector<int64_t> fixed[2];
  for (auto [side, amounts] : llvm::enumerate(std::array{low, high}))
    for (const Extent &amount : amounts) {
      // The lowest number stands for an operand.
      bool isOperand = amount.constant().value_or(ShapedType::kDynamic) == ShapedType::kDynamic;
      fixed[side].push_back(isOperand ? ShapedType::kDynamic : *amount.constant());
      if (isOperand)
        open[side].push_back(builder.sizes.valueOf(amount));
    }
  return builder.add<PadOp>({tensor, open[0], open[1], fill},
                            {{"mode", PadModeAttr::get(b.getContext(), mode)},
                             {"static_low", b.getDenseI64ArrayAttr(fixed[0])},
                             {"static_high", b.getDenseI64ArrayAttr(fixed[1])}})[0];
}

} // namespace sluice::graph
