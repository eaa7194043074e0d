#include "Products/Pairs.h"
#include "Products/Contraction.h"
#include "Support/Signature.h"
#include "Support/Sums.h"

#include "mlir/IR/Matchers.h"

using namespace mlir;

namespace sluice {
namespace {

/// As a coordinate, the number of the sample.
constexpr int64_t anySample = -1;
/// A sample's vectors and their products are held in scratch.
constexpr int64_t maxVectors = 512;

struct Element {
  Value tensor;
  Axes index;
};
using Source = std::optional<Element>;

ArrayRef<int64_t> shapeOf(Value tensor) { return cast<ShapedType>(tensor.getType()).getShape(); }

/// Nothing unless the tensor is a constant, and the element a position.
std::optional<int64_t> readPosition(Value tensor, ArrayRef<int64_t> index) {
  DenseIntElementsAttr values;
  if (llvm::is_contained(index, anySample) || !matchPattern(uncast(tensor), m_Constant(&values)))
    return std::nullopt;
  auto place = llvm::to_vector_of<uint64_t>(index);
  int64_t position = values.getValues<APInt>()[place].getSExtValue();
  return position < 0 ? std::nullopt : std::optional(position);
}

/// For a copy, or for a gather at constant positions.
Source findSource(linalg::GenericOp op, ArrayRef<int64_t> index) {
  if (op.getNumResults() != 1 || !op.getIndexingMapsArray().back().isIdentity() ||
      !llvm::all_of(op.getIndexingMapsArray(), [](AffineMap map) {
        return map.isProjectedPermutation(/*allowZeroInResults=*/true);
      }))
    return std::nullopt;
  auto readBy = [&](Value scalar) -> Source {
    auto argument = dyn_cast<BlockArgument>(scalar);
    if (!argument || argument.getOwner() != op.getBody())
      return std::nullopt;
    OpOperand *operand = op.getMatchingOpOperand(argument);
    return Element{operand->get(), op.getMatchingIndexingMap(operand).compose(index)};
  };
  Value yielded = op.getBody()->getTerminator()->getOperand(0);
  auto extract = yielded.getDefiningOp<tensor::ExtractOp>();
  if (!extract)
    return readBy(yielded);
  Element source{extract.getTensor(), {}};
  for (Value position : extract.getIndices()) {
    std::optional<int64_t> found = getConstantIntValue(position);
    if (auto loop = position.getDefiningOp<linalg::IndexOp>())
      found = index[loop.getDim()];
    else if (auto cast = position.getDefiningOp<arith::IndexCastOp>())
      if (Source given = readBy(cast.getIn()))
        found = readPosition(given->tensor, given->index);
    if (!found)
      return std::nullopt;
    source.index.push_back(*found);
  }
  return source;
}

Source findSource(tensor::CollapseShapeOp op, ArrayRef<int64_t> index) {
  Element source{op.getSrc(), Axes(rankOf(op.getSrc()))};
  for (auto [group, position] : llvm::zip(op.getReassociationIndices(), index)) {
    int64_t rest = position;
    for (int64_t axis : llvm::reverse(ArrayRef(group).drop_front())) {
      int64_t extent = shapeOf(op.getSrc())[axis];
      if (extent < 1 || (position == anySample && extent > 1))
        return std::nullopt;
      source.index[axis] = std::exchange(rest, rest / extent) % extent;
    }
    source.index[group.front()] = rest;
  }
  return source;
}

Source findSource(tensor::ExpandShapeOp op, ArrayRef<int64_t> index) {
  Element source{op.getSrc(), {}};
  for (const ReassociationIndices &group : op.getReassociationIndices()) {
    int64_t &position = source.index.emplace_back(index[group.front()]);
    for (int64_t axis : llvm::drop_begin(group)) {
      int64_t extent = shapeOf(op)[axis];
      if (extent < 1 || index[axis] == anySample || (position == anySample && extent > 1))
        return std::nullopt;
      position = position * extent + index[axis];
    }
  }
  return source;
}

Source findSource(EmbeddingOp op, ArrayRef<int64_t> index) {
  std::optional<int64_t> row = readPosition(op.getIds(), index.drop_back());
  if (!row || op.getMaxNorm() || op.getZeroPaddingOutput())
    return std::nullopt;
  return Element{op.getTable(), {*row, index.back()}};
}

/// Follows an element back through the ops that only move it.
Element findOrigin(Element element) {
  auto isInside = [](const Element &each) {
    return llvm::all_of_zip(each.index, shapeOf(each.tensor), [](int64_t position, int64_t extent) {
      return position == anySample || position < extent || ShapedType::isDynamic(extent);
    });
  };
  while (Operation *op = (element.tensor = uncast(element.tensor)).getDefiningOp()) {
    Source source =
        llvm::TypeSwitch<Operation *, Source>(op)
            .Case<linalg::GenericOp, tensor::CollapseShapeOp, tensor::ExpandShapeOp, EmbeddingOp>(
                [&](auto mover) { return findSource(mover, element.index); })
            .Default([](Operation *) { return std::nullopt; });
    if (!source || !isa<TensorType>(source->tensor.getType()) || !isInside(*source))
      break;
    element = *source;
  }
  return element;
}

/// A sample's vectors, end to end. Bags that were stacked are then concatenated, and so share code.
Value flatten(GraphBuilder &graph, Value vectors) {
  auto stack = uncast(vectors).getDefiningOp<tensor::ConcatOp>();
  if (!stack || stack.getDim() != 1)
    return graph.join(vectors, 1, 3);
  auto parts =
      llvm::map_to_vector(stack.getInputs(), [&](Value part) { return graph.join(part, 1, 3); });
  return tensor::ConcatOp::create(graph.b, 1, parts);
}

} // namespace

Value raisePairs(GraphBuilder &graph, Value tensor) {
  if (!isa<TensorType>(tensor.getType()) || rankOf(tensor) != 2 || shapeOf(tensor)[1] < 1 ||
      shapeOf(tensor)[0] == 0)
    return {};
  // A reshape may drop the axis of a single sample.
  int64_t sample = shapeOf(tensor)[0] == 1 ? 0 : anySample;
  auto product = findOrigin({tensor, {sample, 0}}).tensor.getDefiningOp<ProductOp>();
  if (!product || product.getLhs() != product.getRhs() || !product.getTransposed() ||
      rankOf(product) != 3)
    return {};
  ArrayRef<int64_t> shape = shapeOf(product.getLhs());
  int64_t count = shape[1];
  if (shape[0] != shapeOf(tensor)[0] || count < 1 || count > maxVectors || shape[2] < 1 ||
      shape[2] > maxChainLength)
    return {};
  bool hasDiagonal = shapeOf(tensor)[1] == count * (count + 1) / 2;
  if (!hasDiagonal && shapeOf(tensor)[1] != count * (count - 1) / 2)
    return {};
  auto isTriangle = [&](bool isUpper) {
    int64_t column = 0;
    for (int64_t first : llvm::seq(count))
      for (int64_t second : llvm::seq(count)) {
        if (first == second ? !hasDiagonal : (second > first) != isUpper)
          continue;
        Element origin = findOrigin({tensor, {sample, column++}});
        if (origin.tensor != product || (origin.index != Axes{sample, first, second} &&
                                         origin.index != Axes{sample, second, first}))
          return false;
      }
    return true;
  };
  for (bool isUpper : {false, true})
    if (isTriangle(isUpper))
      return PairDotsOp::create(graph.b, flatten(graph, product.getLhs()), count, isUpper,
                                hasDiagonal);
  return {};
}

} // namespace sluice
