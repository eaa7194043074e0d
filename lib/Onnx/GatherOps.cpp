// Lookups. In all of them, a negative index counts from the end.
#include "Onnx/Node.h"

using namespace mlir;

namespace sluice::importer {
namespace {

using graph::axisOf, graph::Read;

Tensor indicesOf(Node &node) {
  if (!isa<IntegerType>(node[1].type()))
    fail("its indices must be integers");
  return convert(node[1], node.b.getI64Type());
}

Scalar fromFront(const Scalar &index, graph::Builder &builder, const Extent &extent) {
  Scalar behind = index + Scalar::of(*index.b, builder.sizes, extent, index.type);
  return select(index < 0, behind, index);
}

/// Reads `data` an element at a time. Along each of its axes, the position is an element of one of
/// `indices` if `loops` has -1 there, in order, and otherwise that of the loop.
Tensor gatherElements(const Tensor &data, ArrayRef<Extent> shape, ArrayRef<Read> indices,
                      ArrayRef<int64_t> loops) {
  graph::Builder &builder = data.builder();
  Value source = data.value();
  if (Type stored = withoutSign(data.type()); stored != data.type())
    source = tensor::BitcastOp::create(builder.b, builder.typeOf(stored, data.shape()), source);
  return generate(builder, data.type(), shape, indices, [&](Emitter &b, Scalars given) {
    Values position;
    for (auto [loop, extent] : llvm::zip_equal(loops, data.shape()))
      position.push_back(
          (loop < 0 ? fromFront(given.consume_front(), builder, extent) : Scalar::position(b, loop))
              .toIndex());
    return Scalar(b, tensor::ExtractOp::create(b, source, position), data.type());
  });
}

/// `shape`, with `middle` in place of one axis.
Shape replaced(ArrayRef<Extent> shape, int64_t axis, ArrayRef<Extent> middle) {
  Shape result(shape);
  result.insert(result.erase(result.begin() + axis), middle.begin(), middle.end());
  return result;
}

Tensor translateGather(Node &node) {
  Tensor data = node[0], ids = indicesOf(node);
  int64_t axis = axisOf(node.integer("axis", 0), data.rank());
  Extent height = data.shape()[axis];
  Shape shape = replaced(data.shape(), axis, ids.shape());
  if (ids.elements() && (ids.elements()->size() == 1 || (data.elements() && isSmall(shape)))) {
    Tensors parts{take(data, axis, 0, 0)};
    for (const Element &each : *ids.elements()) {
      Extent id = std::get<Extent>(each);
      parts.push_back(take(data, axis, id - height * larger(smaller(id, 0), -1), 1));
    }
    return reshape(parts.size() == 2 ? parts[1] : concat(parts, axis), shape);
  }
  if (axis > 0 && axis == data.rank() - 1) {
    Axes loops = llvm::to_vector(llvm::seq(axis));
    loops.push_back(-1);
    return gatherElements(data, shape, {{ids, llvm::to_vector(llvm::seq(axis, std::ssize(shape)))}},
                          loops);
  }
  data = moveAxes(data, axis, 0);
  ArrayRef<Extent> row = ArrayRef(data.shape()).drop_front();
  // An error about a bad id should name the model's tensor.
  Location own = node.b.getLoc();
  node.b.setLoc(NameLoc::get(node.b.getStringAttr(graph::toGraphName(node.proto.input(1))), own));
  ids = apply(ids, [&](Scalars id) { return fromFront(id[0], node.builder, height); });
  node.b.setLoc(own);
  Tensor rows = node.builder.add<EmbeddingOp>({reshape(data, {height, product(row)}), ids})[0];
  return moveAxes(reshape(rows, replaced(data.shape(), 0, ids.shape())),
                  llvm::to_vector(llvm::seq(ids.rank())), axis);
}

Tensor translateGatherElements(Node &node) {
  Tensor data = node[0], ids = indicesOf(node);
  if (ids.rank() != data.rank())
    fail("its data and its indices differ in rank");
  Axes all = llvm::to_vector(llvm::seq(data.rank())), loops = all;
  loops[axisOf(node.integer("axis", 0), data.rank())] = -1;
  return gatherElements(data, ids.shape(), {{ids, all}}, loops);
}

Tensor translateGatherNd(Node &node) {
  Tensor data = node[0], ids = indicesOf(node);
  int64_t batch = node.integer("batch_dims", 0), outer = ids.rank() - 1;
  if (batch < 0 || batch > outer)
    fail("it has " + Twine(batch) + " batch axes, and indices of rank " + Twine(ids.rank()));
  if (ids.shape().back().isOpen())
    throw NeedsInputs("the last extent of its indices is not fixed");
  int64_t depth = *ids.shape().back().constant();
  if (batch + depth > data.rank())
    fail("its indices have " + Twine(depth) + " coordinates, but its data has rank " +
         Twine(data.rank()));
  Shape shape(ArrayRef(ids.shape()).drop_back());
  SmallVector<Read> coordinates;
  for (int64_t number : llvm::seq(depth))
    coordinates.push_back(
        {reshape(take(ids, outer, number, 1), shape), llvm::to_vector(llvm::seq(outer))});
  llvm::append_range(shape, ArrayRef(data.shape()).drop_front(batch + depth));
  Axes loops = llvm::to_vector(llvm::seq(batch));
  loops.append(depth, -1);
  llvm::append_range(loops, llvm::seq(outer, std::ssize(shape)));
  return gatherElements(data, shape, coordinates, loops);
}

} // namespace

void addGatherOps(Translations &table) {
  table.add("Gather", translateGather);
  table.add("GatherElements", translateGatherElements);
  table.add("GatherND", translateGatherNd);
}

} // namespace sluice::importer
