#include "Onnx/Node.h"
#include "Support/Real.h"

using namespace mlir;

namespace sluice::importer {
namespace {

using graph::apply;

/// Before opset 7, the second operand may line up with any axis of the first.
Tensors alignedInputs(Node &node) {
  Tensors x = node.inputs();
  bool hasAxis = node.attribute("axis", AttributeProto::INT);
  if (node.integer("broadcast", 0) != 0 && hasAxis && x.size() == 2) {
    Shape shape = x[1].shape();
    shape.resize(
        std::max(x[1].rank(), x[0].rank() - graph::axisOf(node.integer("axis"), x[0].rank())), 1);
    x[1] = reshape(x[1], shape);
  }
  return x;
}

Scalar elu(const Scalar &x, double alpha) {
  Scalar below = alpha * x.call("expm1");
  return select(x > 0, x, below);
}

Scalar hardSigmoid(const Scalar &x, double alpha, double beta) {
  return minimum(maximum(alpha * x + beta, 0), 1);
}

/// With the sign of the divisor.
Scalar flooredRemainder(const Scalar &x, const Scalar &divisor) {
  Scalar rest = x % divisor, isBehind = notEqual(rest, 0) & ((rest < 0) ^ (divisor < 0));
  Scalar floored = select(isBehind, rest + divisor, rest);
  return x.isFloat() ? floored.call("copysign", divisor) : floored;
}

/// `formula` gets the element, and the node for its attributes.
template <typename Formula>
void addUnary(Translations &table, StringRef op, Formula formula, bool isTest = false) {
  table.add(op, [=](Node &node) {
    // The trial reads the attributes even if the tensor has no elements.
    formula(Scalar::of(node.b, node.builder.sizes, 1.0, node.b.getF64Type()), node);
    return apply(
        node[0], [&](Scalars x) { return formula(x[0], node); },
        isTest ? node.b.getI1Type() : Type());
  });
}

void addActivations(Translations &table) {
  using X = const Scalar &;
  addUnary(table, "Celu", [](X x, Node &node) {
    double alpha = node.real("alpha", 1);
    return alpha * elu(x / alpha, 1);
  });
  addUnary(table, "Elu", [](X x, Node &node) { return elu(x, node.real("alpha", 1)); });
  addUnary(table, "HardSigmoid", [](X x, Node &node) {
    return hardSigmoid(x, node.real("alpha", 0.2), node.real("beta", 0.5));
  });
  addUnary(table, "HardSwish", [](X x, Node &) { return x * hardSigmoid(x, 1.0 / 6, 0.5); });
  addUnary(table, "Mish", [](X x, Node &) { return x * softplus(x).call("tanh"); });
  addUnary(table, "Selu", [](X x, Node &node) {
    return node.real("gamma", 1.050701) * elu(x, node.real("alpha", 1.6732632));
  });
  addUnary(table, "Shrink", [](X x, Node &node) {
    double bias = node.real("bias", 0), threshold = node.real("lambd", 0.5);
    Scalar above = select(x > threshold, x - bias, 0);
    return select(x < -threshold, x + bias, above);
  });
  addUnary(table, "Sign", [](X x, Node &) {
    Scalar below = select(x < 0, -1, x);
    return select(x > 0, 1, below);
  });
  addUnary(table, "Softsign", [](X x, Node &) { return x / (1 + abs(x)); });
  addUnary(table, "Swish", [](X x, Node &node) { return x * sigmoid(node.real("alpha", 1) * x); });
  addUnary(table, "ThresholdedRelu",
           [](X x, Node &node) { return select(x > node.real("alpha", 1), x, 0); });
  addUnary(table, "IsNaN", [](X x, Node &) { return notEqual(x, x); }, /*isTest=*/true);
  addUnary(
      table, "IsInf",
      [](X x, Node &node) {
        Scalar below = equal(x, -infinity) & (node.integer("detect_negative", 1) != 0);
        return below | (equal(x, infinity) & (node.integer("detect_positive", 1) != 0));
      },
      /*isTest=*/true);
}

Tensor numberBeside(const Tensor &x, double number) {
  return x.builder().full(graph::widenedType(x.type()), {}, number);
}

Tensor translateGelu(Node &node) {
  StringRef kind = node.text("approximate", "none");
  if (kind != "none" && kind != "tanh")
    fail("the approximation " + quoted(kind) + " does not exist");
  return apply(kind == "tanh" ? "gelu_tanh" : "gelu", node[0]);
}

Tensor translatePRelu(Node &node) {
  Tensor x = node[0], slope = node[1];
  // Before opset 7 there is a slope for each channel.
  if (Shape shape = slope.shape(); node.opset < 7 && slope.rank() == 1 && x.rank() > 2) {
    shape.resize(x.rank() - 1, 1);
    slope = reshape(slope, shape);
  }
  return apply("leaky_relu", {x, slope});
}

Tensor translateClip(Node &node) {
  Tensor x = node[0];
  for (auto [number, name, formula] : {std::tuple{1, "min", "at_least"}, {2, "max", "at_most"}}) {
    const AttributeProto *old = node.attribute(name, AttributeProto::FLOAT);
    if (Tensor bound = old ? numberBeside(x, old->f()) : node.optional(number))
      x = apply(formula, {x, bound});
  }
  return x;
}

Tensor translateSum(Node &node, bool isMean) {
  return apply(node.inputs(), [&](Scalars x) {
    Scalar sum = std::accumulate(x.begin() + 1, x.end(), x[0]);
    return isMean ? sum / static_cast<double>(x.size()) : sum;
  });
}

Tensor translateCast(Node &node) {
  if (node.opset >= 6)
    return convert(node[0], node.importer.typeOf(static_cast<int>(node.integer("to"))));
  TensorProto::DataType type = TensorProto::UNDEFINED;
  TensorProto::DataType_Parse(node.text("to", "").str(), &type);
  return convert(node[0], node.importer.typeOf(type));
}

Tensors translateDropout(Node &node) {
  auto isSet = [&](int number) {
    return !llvm::all_of(node.elements(number), [](const Element &each) {
      return each == Element(0.0) || each == Element(Extent(0));
    });
  };
  if (node.has(2) && isSet(2) && (!node.has(1) || isSet(1)))
    fail("it draws random numbers");
  Tensor x = node[0];
  return {
      x, node.builder.full(node.opset >= 10 ? node.b.getI1Type() : x.type(), x.shape(), Extent(1))};
}

} // namespace

void addElementwiseOps(Translations &table) {
  auto addFormula = [&](StringRef op, const std::string &formula) {
    table.add(op, [formula](Node &node) { return graph::apply(formula, alignedInputs(node)); });
  };
  for (StringRef op :
       {"Abs",  "Acos", "Acosh", "Add",  "And",  "Asin",       "Asinh", "Atan",    "Atanh",
        "Ceil", "Cos",  "Cosh",  "Div",  "Erf",  "Exp",        "Floor", "Log",     "Mul",
        "Neg",  "Not",  "Or",    "Pow",  "Relu", "Reciprocal", "Sin",   "Sigmoid", "Sinh",
        "Sqrt", "Sub",  "Tan",   "Tanh", "Xor",  "Softplus",   "Where"})
    addFormula(op, op.lower());
  for (auto [op, formula] : {std::pair{"BitwiseAnd", "and"},
                             {"BitwiseNot", "not"},
                             {"BitwiseOr", "or"},
                             {"BitwiseXor", "xor"},
                             {"Equal", "eq"},
                             {"Greater", "gt"},
                             {"GreaterOrEqual", "ge"},
                             {"Less", "lt"},
                             {"LessOrEqual", "le"},
                             {"Round", "roundeven"}})
    addFormula(op, formula);
  for (StringRef op : {"Max", "Min"})
    table.add(op, [formula = op.lower()](Node &node) {
      Tensors x = node.inputs();
      return std::accumulate(
          x.begin() + 1, x.end(), x[0],
          [&](const Tensor &so, const Tensor &next) { return apply(formula, {so, next}); });
    });
  addActivations(table);
  table.add("Cast", translateCast);
  table.add("CastLike", [](Node &node) { return convert(node[0], node[1].type()); });
  table.add("Clip", translateClip);
  table.add("Dropout", translateDropout, {1, 2});
  table.add("Gelu", translateGelu);
  table.add("Identity", [](Node &node) { return node[0]; });
  table.add("LeakyRelu", [](Node &node) {
    return apply("leaky_relu", {node[0], numberBeside(node[0], node.real("alpha", 0.01))});
  });
  table.add("Mean", [](Node &node) { return translateSum(node, /*isMean=*/true); });
  table.add("Mod", [](Node &node) {
    bool truncates = node.integer("fmod", 0) != 0;
    return apply({node[0], node[1]},
                 [&](Scalars x) { return truncates ? x[0] % x[1] : flooredRemainder(x[0], x[1]); });
  });
  table.add("PRelu", translatePRelu);
  table.add("Sum", [](Node &node) { return translateSum(node, /*isMean=*/false); });
}

} // namespace sluice::importer
