#include "Onnx/Node.h"

using namespace mlir;

namespace sluice::importer {
namespace {

using graph::apply, graph::axisOf;

NamedAttribute epsilonOf(Node &node) {
  return {"eps", node.b.getF64FloatAttr(node.real("epsilon", 1e-5))};
}

/// `shape`, and then extents of 1 up to this rank.
Shape withUnitsAfter(ArrayRef<Extent> shape, int64_t rank) {
  Shape longer(shape);
  longer.resize(std::max(rank, std::ssize(shape)), 1);
  return longer;
}

/// ONNX also allows any shape that broadcasts, which then takes an op of its own.
bool suitsRows(const Tensor &parameter, const Tensor &x, int64_t axis) {
  return !parameter ||
         (parameter.type() == x.type() &&
          llvm::equal(parameter.shape(), ArrayRef(x.shape()).drop_front(axis),
                      [](const Extent &own, const Extent &row) { return own == row || own != 1; }));
}

/// A model often leaves the width open where its weights fix it.
Tensor withWidthOf(const Tensor &x, const Tensor &scale) {
  Shape shape = x.shape();
  for (auto [extent, own] :
       llvm::zip(MutableArrayRef(shape).take_back(scale.rank()), scale.shape()))
    extent = own.isOpen() ? extent : own;
  return withShape(x, shape);
}

Tensors translateLayerNorm(Node &node) {
  Tensor x = node[0], scale = node[1], bias = node.optional(2);
  int64_t axis = axisOf(node.integer("axis", -1), x.rank());
  NamedAttrList settings({epsilonOf(node), {"axis", node.b.getI64IntegerAttr(axis)}});
  if (node.proto.output_size() > 1)
    settings.set("statistics", node.b.getUnitAttr());
  Tensors results;
  if (suitsRows(scale, x, axis) && suitsRows(bias, x, axis)) {
    results = node.builder.add<LayerNormOp>({withWidthOf(x, scale), scale, bias}, settings);
  } else {
    results = node.builder.add<LayerNormOp>({x, {}, {}}, settings);
    results[0] =
        apply("add_scaled", {bias ? bias : node.builder.full(x.type(), {}, 0.0), results[0], scale},
              x.type());
  }
  Type stash =
      node.importer.typeOf(static_cast<int>(node.integer("stash_type", TensorProto::FLOAT)));
  for (Tensor &statistic : llvm::drop_begin(results))
    statistic = reshape(convert(statistic, stash), withUnitsAfter(statistic.shape(), x.rank()));
  return results;
}

Tensor translateRmsNorm(Node &node) {
  Tensor x = node[0], scale = node[1];
  int64_t axis = axisOf(node.integer("axis", -1), x.rank());
  NamedAttribute settings[] = {epsilonOf(node),
                               {"axis", node.b.getI64IntegerAttr(axis)},
                               {"cast_before_scale", node.b.getUnitAttr()}};
  if (suitsRows(scale, x, axis))
    return node.builder.add<RmsNormOp>({withWidthOf(x, scale), scale}, settings)[0];
  Tensor unit = node.builder.add<RmsNormOp>({x, {}}, settings)[0];
  return apply("mul", {convert(unit, scale.type()), scale});
}

Tensor translateGroupNorm(Node &node) {
  Tensor x = node[0];
  int64_t groups = node.integer("num_groups");
  auto perChannel = [&](const Tensor &parameter) {
    // Before opset 21 there is a scale and a bias for each group.
    if (node.opset >= 21)
      return parameter;
    Extent size = floorDivide(x.shape()[axisOf(1, x.rank())], groups);
    return reshape(broadcastTo(reshape(parameter, {groups, 1}), {groups, size}), Extent(-1));
  };
  return node.builder.add<GroupNormOp>(
      {x, perChannel(node[1]), perChannel(node[2])},
      {epsilonOf(node), {"groups", node.b.getI64IntegerAttr(groups)}})[0];
}

Tensor translateLpNorm(Node &node) {
  Emitter &b = node.b;
  return node.builder.add<NormalizeOp>(
      {node[0]}, {{"p", b.getF64FloatAttr(static_cast<double>(node.integer("p", 2)))},
                  {"axis", b.getI64IntegerAttr(node.integer("axis", -1))},
                  {"eps", b.getF64FloatAttr(0)}})[0];
}

/// The mean and the biased variance, without the reduced axes.
Tensors momentsOf(Node &node, const Tensor &x, ArrayRef<int64_t> axes) {
  int64_t kept = x.rank() - std::ssize(axes);
  Tensors results = node.builder.add<LayerNormOp>({moveAxes(x, axes, kept), {}, {}},
                                                  {{"axis", node.b.getI64IntegerAttr(kept)},
                                                   {"statistics", node.b.getUnitAttr()},
                                                   {"variance", node.b.getUnitAttr()}});
  return {results[1], results[2]};
}

Tensors translateBatchNorm(Node &node) {
  Tensor x = node[0];
  Tensors statistics{node[3], node[4]}, results(1);
  if (node.integer("training_mode", 0) != 0) {
    double kept = node.real("momentum", 0.9);
    Axes axes = llvm::to_vector(llvm::seq(x.rank()));
    axes.erase(axes.begin() + axisOf(1, x.rank()));
    Tensors ofBatch = momentsOf(node, x, axes);
    for (auto [running, own] : llvm::zip(statistics, ofBatch))
      results.push_back(apply({running, own}, [&](Scalars both) {
        Scalar old = both[0] * kept;
        return old + both[1].to(old.type) * (1 - kept);
      }));
    statistics = ofBatch;
  } else if (node.proto.output_size() > 1) {
    fail("it trains in the manner of opsets before 14");
  }
  auto column = [&](const Tensor &each) {
    return reshape(convert(each, graph::widenedType(x.type())),
                   withUnitsAfter(each.shape(), x.rank() - 1));
  };
  double eps = node.real("epsilon", 1e-5);
  Tensor factor = apply({column(node[1]), column(statistics[1])},
                        [&](Scalars at) { return at[0] / (at[1] + eps).call("sqrt"); });
  results[0] = apply({x, column(statistics[0]), factor, column(node[2])},
                     [](Scalars at) { return (at[0] - at[1]) * at[2] + at[3]; });
  return results;
}

Tensor translateMeanVarianceNorm(Node &node) {
  Tensor x = node[0];
  Axes axes = distinctAxes(node.integers("axes").value_or(Axes{0, 2, 3}), x.rank());
  llvm::sort(axes);
  Shape kept = x.shape();
  for (int64_t axis : axes)
    kept[axis] = 1;
  Tensors moments = momentsOf(node, x, axes);
  double eps = node.real("epsilon", 1e-9);
  return apply({x, reshape(moments[0], kept), reshape(moments[1], kept)}, [&](Scalars at) {
    Scalar centred = at[0] - at[1];
    return centred / (at[2].call("sqrt") + eps);
  });
}

Tensor translateLocalResponseNorm(Node &node) {
  constexpr int64_t maxSize = 256;
  Tensor x = node[0];
  int64_t size = node.integer("size"), channels = axisOf(1, x.rank());
  if (size < 1 || size > maxSize)
    fail("its size is " + Twine(size) + ", but must be in [1, " + Twine(maxSize) + "]");
  double alpha = node.real("alpha", 1e-4) / static_cast<double>(size);
  double beta = node.real("beta", 0.75), bias = node.real("bias", 1);
  Shape low(x.rank(), 0), high(x.rank(), 0);
  std::tie(low[channels], high[channels]) = std::pair((size - 1) / 2, size / 2);
  Tensor padded = pad(x, PadMode::Constant, low, high);
  Tensors operands{x};
  for (int64_t first : llvm::seq(size))
    operands.push_back(take(padded, channels, first, x.shape()[channels]));
  return apply(operands, [&](Scalars at) {
    Scalar squares = 0;
    for (const Scalar &near : at.drop_front())
      squares = squares + near * near;
    return at[0] / (bias + alpha * squares).call("powf", Scalar(beta));
  });
}

} // namespace

void addNormOps(Translations &table) {
  table.add("BatchNormalization", translateBatchNorm);
  table.add("GroupNormalization", translateGroupNorm);
  table.add("InstanceNormalization", [](Node &node) {
    return node.builder.add<InstanceNormOp>({node[0], node[1], node[2]}, epsilonOf(node));
  });
  table.add("LayerNormalization", translateLayerNorm);
  table.add("LpNormalization", translateLpNorm);
  table.add("LRN", translateLocalResponseNorm);
  table.add("MeanVarianceNormalization", translateMeanVarianceNorm);
  table.add("RMSNormalization", translateRmsNorm);
}

} // namespace sluice::importer
