// Ops that make a tensor from constants or from extents.
#include "Onnx/Node.h"

using namespace mlir;

namespace sluice::importer {
namespace {

Tensor fromExtents(Node &node, ArrayRef<Extent> shape, ArrayRef<Extent> extents) {
  return node.builder.known(node.b.getI64Type(), shape, {extents.begin(), extents.end()});
}

Tensor translateConstant(Node &node) {
  if (const AttributeProto *value = node.attribute("value", AttributeProto::TENSOR))
    return node.importer.addWeight(node.proto.output().empty() ? "" : node.proto.output(0),
                                   value->t(), /*isLiteral=*/true);
  if (const AttributeProto *one = node.attribute("value_int", AttributeProto::INT))
    return fromExtents(node, {}, Extent(one->i()));
  if (std::optional<Shape> list = node.extents(0, "value_ints"))
    return fromExtents(node, Extent(std::ssize(*list)), *list);
  Type single = node.b.getF32Type();
  if (const AttributeProto *one = node.attribute("value_float", AttributeProto::FLOAT))
    return node.builder.full(single, {}, double{one->f()});
  if (const AttributeProto *list = node.attribute("value_floats", AttributeProto::FLOATS))
    return node.builder.known(single, Extent(list->floats_size()),
                              std::vector<Element>(list->floats().begin(), list->floats().end()));
  node.requireAllAttributesRead();
  fail("it lacks 'value'");
}

Tensor translateShape(Node &node) {
  Shape shape = node[0].shape();
  auto bound = [&](StringRef name, int64_t fallback) {
    int64_t given = node.integer(name, fallback), rank = std::ssize(shape);
    return std::clamp<int64_t>(given < 0 ? given + rank : given, 0, rank);
  };
  int64_t first = bound("start", 0), count = std::max<int64_t>(bound("end", INT_MAX) - first, 0);
  return fromExtents(node, Extent(count), ArrayRef(shape).slice(first, count));
}

Tensor translateConstantOfShape(Node &node) {
  Shape shape = required(node.extents(0), "shape");
  const AttributeProto *value = node.attribute("value", AttributeProto::TENSOR);
  if (!value)
    return node.builder.full(node.b.getF32Type(), shape, 0.0);
  std::vector<Element> elements = node.importer.elementsOf(value->t());
  if (elements.size() != 1)
    fail("its value must have one element");
  return node.builder.full(node.importer.typeOf(value->t().data_type()), shape, elements[0]);
}

Tensor translateRange(Node &node) {
  Type type = node[0].type();
  SmallVector<Element, 3> bounds;
  for (int number : llvm::seq(3)) {
    if (node.elements(number).size() != 1 || node[number].type() != type)
      fail("it needs three numbers of one type");
    bounds.push_back(node.elements(number)[0]);
  }
  auto all = [&]<typename Kind>(Kind) {
    return llvm::all_of(bounds,
                        [](const Element &each) { return std::holds_alternative<Kind>(each); });
  };
  Extent count;
  if (all(Extent())) {
    Extent span = std::get<Extent>(bounds[1]) - std::get<Extent>(bounds[0]);
    count = -floorDivide(-span, std::get<Extent>(bounds[2]));
  } else if (all(0.0)) {
    double steps =
        (std::get<double>(bounds[1]) - std::get<double>(bounds[0])) / std::get<double>(bounds[2]);
    if (!(steps < static_cast<double>(sizeLimit)))
      fail("it never ends");
    count = static_cast<int64_t>(std::ceil(std::max(steps, 0.0)));
  } else {
    throw NeedsInputs("its bounds depend on an extent that is not fixed");
  }
  return arange(node.builder, type, larger(count, 0), bounds[0], bounds[2]);
}

/// Exporters ask whether an extent is 1 before they drop its axis.
Tensors translateIf(Node &node) {
  Tensor condition = node[0];
  const Element *known = condition.uniformElement();
  if (!known || !std::holds_alternative<Extent>(*known) || std::get<Extent>(*known).isOpen())
    throw NeedsInputs("its condition must follow from constants and fixed extents");
  const AttributeProto *ifTrue = node.attribute("then_branch", AttributeProto::GRAPH);
  const AttributeProto *ifFalse = node.attribute("else_branch", AttributeProto::GRAPH);
  if (!ifTrue || !ifFalse)
    fail("it lacks a branch");
  return node.importer.inlineGraph((std::get<Extent>(*known) != 0 ? ifTrue : ifFalse)->g());
}

} // namespace

void addSourceOps(Translations &table) {
  table.add("Constant", translateConstant);
  table.add("ConstantOfShape", translateConstantOfShape, {0});
  table.add("If", translateIf).isPartial = true;
  table.add("Range", translateRange, {0, 1, 2});
  table.add("Shape", translateShape).readsOnlyShapes = true;
  table.add("Size", [](Node &node) { return fromExtents(node, {}, product(node[0].shape())); })
      .readsOnlyShapes = true;
}

} // namespace sluice::importer
