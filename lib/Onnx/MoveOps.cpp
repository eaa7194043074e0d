// Pads, masks and changes of shape.
#include "Onnx/Node.h"

using namespace mlir;

namespace sluice::importer {
namespace {

using graph::axisOf;

/// Those of input `number` or of the attribute `axes`, and by default the first `count`.
Axes axesOrFirst(Node &node, int number, int64_t rank, int64_t count) {
  return distinctAxes(node.numbers(number, "axes").value_or(llvm::to_vector(llvm::seq(count))),
                      rank);
}

Tensor translatePad(Node &node) {
  Tensor x = node[0];
  StringRef name = node.text("mode", "constant");
  auto mode = llvm::StringSwitch<std::optional<PadMode>>(name)
                  .Case("constant", PadMode::Constant)
                  .Case("reflect", PadMode::Reflect)
                  .Case("edge", PadMode::Replicate)
                  .Case("wrap", PadMode::Circular)
                  .Default(std::nullopt);
  if (!mode)
    fail("the mode " + quoted(name) + " does not exist");
  Shape amounts = required(node.extents(1, node.opset == 1 ? "paddings" : "pads"), "pads");
  Axes axes = axesOrFirst(node, 3, x.rank(), x.rank());
  if (amounts.size() != 2 * axes.size())
    fail("it has " + Twine(amounts.size()) + " amounts for " + Twine(axes.size()) + " axes");
  Shape low(x.rank(), 0), high(x.rank(), 0);
  for (auto [number, axis] : llvm::enumerate(axes))
    std::tie(low[axis], high[axis]) = std::pair(amounts[number], amounts[number + axes.size()]);
  const AttributeProto *old = node.attribute("value", AttributeProto::FLOAT);
  Tensor fill = old ? node.builder.full(x.type(), {}, double{old->f()}) : node.optional(2);
  if (mode != PadMode::Constant)
    return pad(x, *mode, low, high);
  Value value = fill ? onlyElement(fill) : nullptr;
  if (llvm::none_of(amounts, [](const Extent &each) { return each.constant().value_or(0) < 0; }))
    return pad(x, *mode, low, high, value);
  // A crop may reach into what the other side adds.
  for (auto limit : {graph::larger, graph::smaller}) {
    auto part = [&](const Shape &side) {
      return llvm::map_to_vector(side, [&](const Extent &each) { return limit(each, 0); });
    };
    auto [before, after] = std::pair{part(low), part(high)};
    x = pad(x, *mode, before, after, value);
  }
  return x;
}

Tensor translateTrilu(Node &node) {
  Value diagonal;
  if (node.has(1))
    diagonal =
        Scalar(node.b, onlyElement(convert(node[1], node.b.getI64Type())), node.b.getI64Type())
            .toIndex();
  return node.builder.add(node.integer("upper", 1) != 0 ? "sluice.triu" : "sluice.tril",
                          {node[0], diagonal}, {})[0];
}

Tensor translateReshape(Node &node) {
  Tensor x = node[0];
  Shape shape = required(node.extents(1, "shape"), "shape");
  if (node.integer("allowzero", 0) == 0)
    for (auto [extent, own] : llvm::zip(shape, x.shape()))
      extent = extent == 0 ? own : extent;
  return reshape(x, shape);
}

Tensor translateFlatten(Node &node) {
  Tensor x = node[0];
  int64_t axis = node.integer("axis", 1);
  axis = axis == x.rank() ? axis : axisOf(axis, x.rank());
  ArrayRef<Extent> shape = x.shape();
  return reshape(x, {product(shape.take_front(axis)), product(shape.drop_front(axis))});
}

Tensor translateSqueeze(Node &node) {
  Tensor x = node[0];
  Axes axes = axesOrFirst(node, 1, x.rank(), 0);
  if (axes.empty() && !areFixed(x.shape()))
    throw NeedsInputs("it drops whichever extents are 1, and not all are fixed");
  Shape fixed = x.shape(), kept;
  for (auto [axis, extent] : llvm::enumerate(fixed))
    if (axes.empty() ? extent != 1 : !llvm::is_contained(axes, static_cast<int64_t>(axis)))
      kept.push_back(extent);
    else if (std::exchange(extent, 1).constant().value_or(1) != 1)
      fail("axis " + Twine(axis) + " of " + shapeText(x.shape()) + " is not 1");
  return reshape(withShape(x, fixed), kept);
}

Tensor translateUnsqueeze(Node &node) {
  Tensor x = node[0];
  Axes axes = required(node.numbers(1, "axes"), "axes");
  axes = distinctAxes(axes, std::min<int64_t>(x.rank() + std::ssize(axes), SLUICE_MAX_RANK));
  llvm::sort(axes);
  Shape shape = x.shape();
  for (int64_t axis : axes)
    shape.insert(shape.begin() + axis, 1);
  return reshape(x, shape);
}

Tensor translateTranspose(Node &node) {
  Tensor x = node[0];
  return transpose(
      x, node.integers("perm").value_or(llvm::to_vector(llvm::reverse(llvm::seq(x.rank())))));
}

Tensor translateExpand(Node &node) {
  Tensor x = node[0];
  return broadcastTo(x,
                     broadcastShape(node.builder, required(node.extents(1), "shape"), x.shape()));
}

Tensor translateTile(Node &node) {
  Tensor x = node[0];
  Shape times = required(node.extents(1), "repeats");
  if (node.opset < 6) {
    Axes axis = distinctAxes(required(node.numbers(2), "axis"), x.rank());
    if (axis.size() != 1 || times.size() != 1)
      fail("it needs one axis and one count");
    Shape all(x.rank(), 1);
    all[axis[0]] = times[0];
    times = all;
  }
  if (std::ssize(times) != x.rank())
    fail("it has " + Twine(times.size()) + " counts for " + Twine(x.rank()) + " axes");
  // Each axis gets a partner before it, along which it is broadcast.
  Shape narrow, wide, shape;
  for (auto [extent, count] : llvm::zip(x.shape(), times)) {
    if (count != 1) {
      narrow.push_back(1);
      wide.push_back(count);
    }
    narrow.push_back(extent);
    wide.push_back(extent);
    shape.push_back(count * extent);
  }
  return reshape(broadcastTo(reshape(x, narrow), wide), shape);
}

Tensor translateSlice(Node &node) {
  Tensor x = node[0];
  Shape starts = required(node.extents(1, "starts"), "starts");
  Shape ends = required(node.extents(2, "ends"), "ends");
  Axes axes = axesOrFirst(node, 3, x.rank(), std::ssize(starts));
  Axes steps = node.numbers(4).value_or(Axes(starts.size(), 1));
  if (!llvm::all_equal({starts.size(), ends.size(), axes.size(), steps.size()}))
    fail("its starts, ends, axes and steps differ in number");
  for (auto [axis, start, end, step] : llvm::zip(axes, starts, ends, steps))
    x = slice(x, axis, start, end, step);
  return x;
}

Tensors translateSplit(Node &node) {
  Tensor x = node[0];
  int64_t axis = axisOf(node.integer("axis", 0), x.rank()), count = node.proto.output_size();
  Extent extent = x.shape()[axis], first;
  Shape lengths = node.extents(1, "split").value_or(Shape());
  if (lengths.empty()) {
    Extent most = floorDivide(extent + (count - 1), count);
    for (int64_t number : llvm::seq(count))
      lengths.push_back(larger(smaller(most, extent - most * number), 0));
  }
  Tensors parts;
  for (const Extent &length : lengths)
    parts.push_back(take(x, axis, std::exchange(first, first + length), length));
  return parts;
}

} // namespace

void addMoveOps(Translations &table) {
  table.add("Concat", [](Node &node) { return concat(node.inputs(), node.integer("axis", 1)); });
  table.add("Expand", translateExpand, {1});
  table.add("Flatten", translateFlatten);
  table.add("Pad", translatePad, {1, 3});
  table.add("Reshape", translateReshape, {1});
  table.add("Slice", translateSlice, {1, 2, 3, 4});
  table.add("Split", translateSplit, {1});
  table.add("Squeeze", translateSqueeze, {1});
  table.add("Tile", translateTile, {1, 2});
  table.add("Transpose", translateTranspose);
  table.add("Trilu", translateTrilu);
  table.add("Unsqueeze", translateUnsqueeze, {1});
}

} // namespace sluice::importer
