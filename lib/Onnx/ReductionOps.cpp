// Reductions, softmaxes and products.
#include "Graph/Products.h"
#include "Onnx/Node.h"

using namespace mlir;

namespace sluice::importer {
namespace {

using graph::apply, graph::axisOf;

Tensor reduce(const Tensor &x, ReduceKind kind, ArrayRef<int64_t> axes, bool keepsAxes) {
  if (axes.empty())
    return x;
  Emitter &b = x.builder().b;
  NamedAttrList settings({{"kind", ReduceKindAttr::get(b.getContext(), kind)},
                          {"axes", b.getDenseI64ArrayAttr(axes)}});
  if (keepsAxes)
    settings.set("keepdim", b.getUnitAttr());
  settings.set("may_be_empty", b.getUnitAttr());
  return x.builder().add<ReduceOp>({x}, settings)[0];
}

Tensor asFloats(const Tensor &x) {
  return isa<FloatType>(x.type()) ? x : convert(x, x.builder().b.getF64Type());
}

/// `compute` gets the input, the axes and whether they stay, and may give a wider type.
template <typename Compute>
void addReduction(Translations &table, StringRef op, Compute compute) {
  auto translate = [compute](Node &node) {
    Tensor x = node[0];
    Axes axes;
    for (int64_t axis : node.numbers(1, "axes").value_or(Axes()))
      if (!llvm::is_contained(axes, axisOf(axis, x.rank())))
        axes.push_back(axisOf(axis, x.rank()));
    if (node.integer("noop_with_empty_axes", 0) == 0 && axes.empty())
      axes = llvm::to_vector(llvm::seq(x.rank()));
    return convert(compute(x, axes, node.integer("keepdims", 1) != 0), x.type());
  };
  table.add(op, translate, {1});
}

/// Exporters count a tensor's elements with a product of its shape.
Tensor reduceKnown(const Tensor &x, StringRef formula, bool keepsAxes) {
  Tensor result = take(x, 0, 0, 1);
  for (int64_t place : llvm::seq<int64_t>(1, std::ssize(*x.elements())))
    result = apply(formula, {result, take(x, 0, place, 1)});
  return keepsAxes ? result : reshape(result, {});
}

void addReductions(Translations &table) {
  using X = const Tensor &;
  using A = ArrayRef<int64_t>;
  for (auto [op, kind, formula] : {std::tuple{"ReduceMax", ReduceKind::Max, "max"},
                                   {"ReduceMin", ReduceKind::Min, "min"},
                                   {"ReduceProd", ReduceKind::Prod, "mul"},
                                   {"ReduceSum", ReduceKind::Sum, "add"}})
    addReduction(table, op, [kind = kind, formula = formula](X x, A axes, bool keeps) {
      bool isKnown =
          x.elements() && !x.elements()->empty() && x.rank() == 1 && x.type().isInteger(64);
      return isKnown && !axes.empty() ? reduceKnown(x, formula, keeps)
                                      : reduce(x, kind, axes, keeps);
    });
  addReduction(table, "ReduceMean", [](X x, A axes, bool keeps) {
    return reduce(asFloats(x), ReduceKind::Mean, axes, keeps);
  });
  addReduction(table, "ReduceSumSquare", [](X x, A axes, bool keeps) {
    return reduce(apply("mul", {x, x}, graph::widenedType(x.type())), ReduceKind::Sum, axes, keeps);
  });
  for (auto [op, order] : {std::pair{"ReduceL1", 1.0}, {"ReduceL2", 2.0}})
    addReduction(table, op, [order = order](X x, A axes, bool keeps) {
      Emitter &b = x.builder().b;
      NamedAttrList settings(
          {{"p", b.getF64FloatAttr(order)}, {"axes", b.getDenseI64ArrayAttr(axes)}});
      if (keeps)
        settings.set("keepdim", b.getUnitAttr());
      return axes.empty() ? apply("abs", x)
                          : x.builder().add<VectorNormOp>({asFloats(x)}, settings)[0];
    });
}

/// Before opset 13, a softmax takes all axes from its own on for one.
template <typename Compute>
Tensor alongSoftmaxAxis(Node &node, Compute compute) {
  Tensor x = node[0];
  bool isFlat = node.opset < 13;
  int64_t axis = axisOf(node.integer("axis", isFlat ? 1 : -1), x.rank());
  Shape shape = x.shape();
  if (isFlat) {
    shape[axis] = product(ArrayRef(shape).drop_front(axis));
    shape.truncate(axis + 1);
  }
  return reshape(compute(reshape(x, shape), axis), x.shape());
}

Tensor translateSoftmax(Node &node) {
  return alongSoftmaxAxis(node, [&](const Tensor &x, int64_t axis) {
    return node.builder.add<SoftmaxOp>({x}, {{"axis", node.b.getI64IntegerAttr(axis)}})[0];
  });
}

Tensor translateLogSoftmax(Node &node) {
  return alongSoftmaxAxis(node, [](const Tensor &x, int64_t axis) {
    Tensor shifted =
        apply("sub", {x, reduce(x, ReduceKind::Max, axis, true)}, graph::widenedType(x.type()));
    // The 1 of the largest element is kept apart, or it would swamp a small sum of the others.
    Tensor others =
        apply(shifted, [](Scalars at) { return select(equal(at[0], 0), 0, at[0].call("exp")); });
    Tensor largest = apply(shifted, [](Scalars at) { return equal(at[0], 0); });
    return apply(
        {shifted, apply({reduce(others, ReduceKind::Sum, axis, true),
                         reduce(largest, ReduceKind::Sum, axis, true)},
                        [](Scalars at) { return (at[0] + (at[1] - 1)).call("log1p"); })},
        [](Scalars at) { return at[0] - at[1]; }, x.type());
  });
}

Tensor translateCumSum(Node &node) {
  Tensor x = node[0];
  Axes given = required(node.numbers(1), "axis");
  if (given.size() != 1)
    fail("it needs one axis");
  bool isExclusive = node.integer("exclusive", 0) != 0;
  return runningSum(x, given[0], isExclusive, node.integer("reverse", 0) != 0);
}

Tensor translateGemm(Node &node) {
  Tensor lhs = node[0], rhs = node[1];
  if (lhs.rank() == 0 || rhs.rank() != 2)
    fail("it needs a matrix on its right, and rank 1 or more on its left");
  constexpr int64_t inner = -1, column = -2;
  Axes result = llvm::to_vector(llvm::seq(lhs.rank() - 1)), left = result, right{inner, column};
  result.push_back(column);
  left.insert(left.end() - (node.integer("transA", 0) != 0 && lhs.rank() > 1 ? 1 : 0), inner);
  if (node.integer("transB", 0) != 0)
    std::swap(right[0], right[1]);
  node.builder.sizes.requireEqual(lhs.shape()[llvm::find(left, inner) - left.begin()],
                                  rhs.shape()[right[0] == inner ? 0 : 1],
                                  "the inner extents of " + shapeText(lhs.shape()) + " and " +
                                      shapeText(rhs.shape()) + " differ");
  Tensors terms{graph::contract({lhs, rhs}, {left, right}, result, graph::widenedType(lhs.type()))};
  double alpha = node.real("alpha", 1), beta = node.real("beta", 1);
  // Before opset 7, this allowed what is now always allowed.
  node.integer("broadcast", 0);
  if (node.has(2) && beta != 0)
    terms.push_back(node[2]);
  auto scaled = [](const Scalar &x, double factor) {
    return factor == 1 ? x : (x.isFloat() ? x : x.to(x.b->getF64Type())) * factor;
  };
  return apply(
      terms,
      [&](Scalars x) {
        Scalar sum = scaled(x[0], alpha).to(x[0].type);
        return x.size() == 1 ? sum : sum + scaled(x[1], beta).to(x[1].type);
      },
      lhs.type());
}

Tensor translateEinsum(Node &node) {
  return graph::einsum(node.text("equation", "").str(), node.inputs());
}

} // namespace

void addReductionOps(Translations &table) {
  addReductions(table);
  table.add("CumSum", translateCumSum, {1});
  table.add("Einsum", translateEinsum);
  table.add("Gemm", translateGemm);
  table.add("LogSoftmax", translateLogSoftmax);
  table.add("MatMul", [](Node &node) { return graph::matmul(node[0], node[1]); });
  table.add("Softmax", translateSoftmax);
}

} // namespace sluice::importer
