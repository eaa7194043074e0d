// Lookups. In all of them, a negative index counts from the end.
#include "Graph/Gathers.h"
#include "Onnx/Node.h"

using namespace mlir;

namespace sluice::importer {
namespace {

using graph::Read;

Tensor translateGather(Node &node) {
  return gather(node[0], node.integer("axis", 0), node[1], node.proto.input(1));
}

Tensor translateGatherElements(Node &node) {
  return gatherAlong(node[0], node.integer("axis", 0), node[1]);
}

Tensor translateGatherNd(Node &node) {
  Tensor data = node[0], ids = node[1];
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
