#include "Graph/Gathers.h"
#include "Fail.h"
#include "Graph/Moves.h"

using namespace mlir;

namespace sluice::graph {
namespace {

/// As i64. Known positions become constants, which later stages can see.
Tensor fromFront(const Tensor &given, const Extent &extent) {
  Builder &builder = given.builder();
  if (!isa<IntegerType>(given.type()) || given.type().isInteger(1))
    fail("its indices must be integers");
  Tensor ids = convert(given, builder.b.getI64Type());
  auto isCount = [](const Element &each) { return std::get<Extent>(each).isCount(); };
  if (ids.elements() && llvm::all_of(*ids.elements(), isCount))
    return builder.known(ids.type(), ids.shape(), *ids.elements());
  return apply(ids, [&](Scalars id) {
    Scalar behind = id[0] + Scalar::of(*id[0].b, builder.sizes, extent, id[0].type);
    return select(id[0] < 0, behind, id[0]);
  });
}

/// `shape`, with `middle` in place of one axis.
Shape replaced(ArrayRef<Extent> shape, int64_t axis, ArrayRef<Extent> middle) {
  Shape result(shape);
  result.insert(result.erase(result.begin() + axis), middle.begin(), middle.end());
  return result;
}

} // namespace

Tensor gatherElements(const Tensor &data, ArrayRef<Extent> shape, ArrayRef<Read> indices,
                      ArrayRef<int64_t> loops) {
  Builder &builder = data.builder();
  SmallVector<Read> positions;
  for (auto [loop, extent] : llvm::zip_equal(loops, data.shape()))
    if (loop < 0) {
      Read read = indices.consume_front();
      positions.push_back({fromFront(read.tensor, extent), read.loops});
    }
  Value source = data.value();
  if (Type stored = withoutSign(data.type()); stored != data.type())
    source = tensor::BitcastOp::create(builder.b, builder.typeOf(stored, data.shape()), source);
  return generate(builder, data.type(), shape, positions, [&](Emitter &b, Scalars given) {
    Values position;
    for (int64_t loop : loops)
      position.push_back((loop < 0 ? given.consume_front() : Scalar::position(b, loop)).toIndex());
    return Scalar(b, tensor::ExtractOp::create(b, source, position), data.type());
  });
}

Tensor gather(Tensor data, int64_t axis, Tensor ids, StringRef idsName) {
  axis = axisOf(axis, data.rank());
  Extent height = data.shape()[axis];
  Shape shape = replaced(data.shape(), axis, ids.shape());
  if (ids.elements() && isa<IntegerType>(ids.type()) &&
      (ids.elements()->size() == 1 || (data.elements() && isSmall(shape)))) {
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
  Emitter &b = data.builder().b;
  Location own = b.getLoc();
  b.setLoc(NameLoc::get(b.getStringAttr(toGraphName(idsName)), own));
  ids = fromFront(ids, height);
  b.setLoc(own);
  Tensor rows = data.builder().add<EmbeddingOp>({reshape(data, {height, product(row)}), ids})[0];
  return moveAxes(reshape(rows, replaced(data.shape(), 0, ids.shape())),
                  llvm::to_vector(llvm::seq(ids.rank())), axis);
}

Tensor gatherAlong(const Tensor &data, int64_t axis, const Tensor &ids) {
  if (ids.rank() != data.rank())
    fail("its data and its indices differ in rank");
  Axes all = llvm::to_vector(llvm::seq(data.rank())), loops = all;
  loops[axisOf(axis, data.rank())] = -1;
  return gatherElements(data, ids.shape(), {{ids, all}}, loops);
}

Tensor index(const Tensor &data, ArrayRef<Tensor> indices) {
  Axes picked;
  Shape common;
  for (auto [axis, ids] : llvm::enumerate(indices))
    if (ids) {
      picked.push_back(static_cast<int64_t>(axis));
      common = broadcastShape(data.builder(), common, ids.shape());
    }
  if (picked.empty() || std::ssize(indices) > data.rank())
    fail("it needs from 1 to " + Twine(data.rank()) + " indices");
  if (picked.size() == 1)
    return gather(data, picked[0], indices[picked[0]], "indices");
  // The indices' axes take the place of those that they pick from, if those are neighbours.
  int64_t first = picked.back() - picked.front() < std::ssize(picked) ? picked.front() : 0;
  Shape shape;
  Axes loops;
  for (auto [axis, extent] : llvm::enumerate(data.shape())) {
    if (std::cmp_equal(axis, first))
      shape.append(common);
    bool isPicked = llvm::is_contained(picked, static_cast<int64_t>(axis));
    loops.push_back(isPicked ? -1 : std::ssize(shape));
    if (!isPicked)
      shape.push_back(extent);
  }
  SmallVector<Read> reads;
  for (int64_t axis : picked)
    for (int64_t &loop : reads.emplace_back(broadcastRead(indices[axis], common)).loops)
      loop += loop < 0 ? 0 : first;
  return gatherElements(data, shape, reads, loops);
}

} // namespace sluice::graph
