#include "Graph/Products.h"
#include "Fail.h"
#include "Graph/Elementwise.h"

using namespace mlir;

namespace sluice::graph {

Tensor contract(ArrayRef<Tensor> operands, ArrayRef<Axes> labels, ArrayRef<int64_t> resultLabels,
                Type type) {
  Builder &builder = operands.front().builder();
  // Each label is a loop, and those of the result come first.
  Axes loops(resultLabels);
  for (const Axes &own : labels)
    for (int64_t label : own)
      if (!llvm::is_contained(loops, label))
        loops.push_back(label);
  auto loopOf = [&](int64_t label) { return llvm::find(loops, label) - loops.begin(); };
  Shape lengths(loops.size(), 1);
  for (auto [operand, own] : llvm::zip_equal(operands, labels))
    for (auto [extent, label] : llvm::zip_equal(operand.shape(), own)) {
      Extent &length = lengths[loopOf(label)];
      if (areFixed({length, extent}) && length != extent && length != 1 && extent != 1)
        fail("the extents " + shapeText({length, extent}) + " of its operands must be the same");
      length = broadcastShape(builder, length, extent)[0];
    }
  SmallVector<Read> reads;
  for (auto [operand, own] : llvm::zip(operands, labels)) {
    Read &read = reads.emplace_back(Read{operand, {}});
    for (auto [extent, label] : llvm::zip(operand.shape(), own))
      read.loops.push_back(extent == 1 && lengths[loopOf(label)] != 1 ? -1 : loopOf(label));
  }
  auto multiply = [](Emitter &, Scalars x) {
    return std::accumulate(x.begin() + 1, x.end(), x[0], std::multiplies());
  };
  Tensor sums =
      generate(builder, widenedType(type), ArrayRef(lengths).take_front(resultLabels.size()), reads,
               multiply, std::ssize(loops) - std::ssize(resultLabels));
  return convert(sums, type);
}

Tensor matmul(const Tensor &lhs, const Tensor &rhs) {
  if (lhs.rank() == 0 || rhs.rank() == 0)
    fail("it needs operands of rank 1 or more");
  // The axes of the batch have the labels 0, 1 and so on.
  constexpr int64_t row = -1, inner = -2, column = -3;
  int64_t batch = std::max<int64_t>({lhs.rank(), rhs.rank(), 2}) - 2;
  auto labelsOf = [&](const Tensor &operand, int64_t first, int64_t second) {
    if (operand.rank() == 1)
      return Axes{inner};
    Axes labels = llvm::to_vector(llvm::seq(batch - (operand.rank() - 2), batch));
    labels.append({first, second});
    return labels;
  };
  lhs.builder().sizes.requireEqual(lhs.shape().back(),
                                   rhs.shape()[std::max<int64_t>(rhs.rank() - 2, 0)],
                                   "the inner extents of " + shapeText(lhs.shape()) + " and " +
                                       shapeText(rhs.shape()) + " differ");
  Axes result = llvm::to_vector(llvm::seq(batch));
  if (lhs.rank() > 1)
    result.push_back(row);
  if (rhs.rank() > 1)
    result.push_back(column);
  return contract({lhs, rhs}, {labelsOf(lhs, row, inner), labelsOf(rhs, inner, column)}, result,
                  lhs.type());
}

/// A letter is its own label, and the axes of an ellipsis count back from -1.
static Axes labelsOf(StringRef term, int64_t ellipsisAxes) {
  Axes labels;
  while (!term.empty())
    if (term.consume_front("..."))
      llvm::append_range(labels, llvm::seq<int64_t>(-std::max<int64_t>(ellipsisAxes, 0), 0));
    else if (llvm::isAlpha(term.front()))
      labels.push_back(std::exchange(term, term.drop_front()).front());
    else
      fail("its equation has '" + term.take_front(60) + "'");
  return labels;
}

Tensor einsum(std::string equation, ArrayRef<Tensor> operands) {
  llvm::erase(equation, ' ');
  auto [left, right] = StringRef(equation).split("->");
  auto terms = llvm::to_vector(llvm::split(left, ','));
  // With more, one nest of loops over all labels could take far longer than a product at a time.
  if (terms.size() != operands.size() || operands.size() > 2)
    fail("it needs one or two operands, and a term for each");
  SmallVector<Axes> labels;
  std::map<int64_t, int> uses;
  for (auto [term, operand] : llvm::zip(terms, operands)) {
    Axes &own = labels.emplace_back(labelsOf(term, operand.rank() - std::ssize(labelsOf(term, 0))));
    if (std::ssize(own) != operand.rank())
      fail("the term '" + term.take_front(60) + "' does not fit " + shapeText(operand.shape()));
    for (int64_t label : own)
      ++uses[label];
  }
  Axes result = labelsOf(right, uses.empty() ? 0 : -uses.begin()->first);
  for (auto [label, count] : uses)
    if (!StringRef(equation).contains("->") && (label < 0 || count == 1))
      result.push_back(label);
  for (int64_t label : result)
    if (!uses.contains(label) || llvm::count(result, label) > 1)
      fail("its result '" + right.take_front(60) + "' must have distinct labels of its operands");
  return contract(operands, labels, result, operands[0].type());
}

Tensor runningSum(const Tensor &x, int64_t axis, bool isExclusive, bool isReversed) {
  // Each element is summed anew, so the time grows with the square of this.
  constexpr int64_t maxLength = 8192;
  axis = axisOf(axis, x.rank());
  x.builder().sizes.requireAtMost(x.shape()[axis], maxLength,
                                  "a running sum takes at most " + Twine(maxLength) + " elements");
  Read terms{x, llvm::to_vector(llvm::seq(x.rank()))};
  terms.loops[axis] = x.rank();
  auto term = [&](Emitter &b, Scalars at) {
    Scalar own = Scalar::position(b, axis), other = Scalar::position(b, x.rank());
    if (isReversed)
      std::swap(own, other);
    return select(isExclusive ? other < own : other <= own, at[0], 0);
  };
  return convert(generate(x.builder(), widenedType(x.type()), x.shape(), terms, term, 1), x.type());
}

} // namespace sluice::graph
