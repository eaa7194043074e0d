#include "Onnx/Node.h"

using namespace mlir;

namespace sluice::importer {

const Translations &translations() {
  static const Translations table = [] {
    Translations all;
    for (auto add : {addAttentionOps, addBagLoops, addElementwiseOps, addGatherOps, addMoveOps,
                     addNormOps, addReductionOps, addSourceOps})
      add(all);
    return all;
  }();
  return table;
}

Node::Node(Importer &importer, const NodeProto &proto)
    : importer(importer), builder(importer.builder), b(builder.b), proto(proto),
      opset(importer.model.opset) {}

Tensor Node::operator[](int number) const {
  if (!has(number))
    fail("it lacks its input " + Twine(number));
  return importer.tensorNamed(proto.input(number));
}

Tensors Node::inputs() const {
  return llvm::map_to_vector<2>(llvm::seq(std::max(proto.input_size(), 1)),
                                [&](int number) { return (*this)[number]; });
}

const AttributeProto *Node::attribute(StringRef name, AttributeProto::AttributeType type) {
  for (const AttributeProto &each : proto.attribute()) {
    if (each.name() != name)
      continue;
    if (each.type() != type)
      fail("the attribute " + quoted(name) + " must have the type " +
           AttributeProto::AttributeType_Name(type));
    read.insert(name);
    return &each;
  }
  return nullptr;
}

int64_t Node::integer(StringRef name, std::optional<int64_t> fallback) {
  const AttributeProto *found = attribute(name, AttributeProto::INT);
  return found ? found->i() : required(fallback, name);
}

double Node::real(StringRef name, double fallback) {
  const AttributeProto *found = attribute(name, AttributeProto::FLOAT);
  return found ? found->f() : fallback;
}

StringRef Node::text(StringRef name, StringRef fallback) {
  const AttributeProto *found = attribute(name, AttributeProto::STRING);
  return found ? found->s() : fallback;
}

std::optional<Axes> Node::integers(StringRef name) {
  const AttributeProto *found = attribute(name, AttributeProto::INTS);
  return found ? std::optional(Axes(found->ints().begin(), found->ints().end())) : std::nullopt;
}

void Node::requireAllAttributesRead() const {
  // They matter only in training, or to types that Sluice lacks, or say again what the graph shows.
  static constexpr StringLiteral idle[] = {
      "consumed_inputs", "is_test",  "momentum", "num_outputs", "ratio",
      "round_mode",      "saturate", "seed",     "spatial",     "stash_type"};
  for (const AttributeProto &each : proto.attribute())
    if (!read.contains(each.name()) && !llvm::is_contained(idle, each.name()))
      fail("the attribute " + quoted(each.name()) + " is not supported");
}

std::vector<Element> Node::elements(int number) const {
  Tensor tensor = (*this)[number];
  if (!tensor.elements())
    throw NeedsInputs("its input " + std::to_string(number) +
                      " must follow from constants and fixed extents");
  return *tensor.elements();
}

std::optional<Shape> Node::extents(int number, StringRef name) {
  if (!has(number)) {
    std::optional<Axes> listed = integers(name);
    return listed ? std::optional(Shape(listed->begin(), listed->end())) : std::nullopt;
  }
  return llvm::map_to_vector<4>(elements(number), [&](const Element &each) {
    if (const auto *extent = std::get_if<Extent>(&each))
      return *extent;
    // The first opset gives some counts as floats.
    if (!(std::abs(std::get<double>(each)) < 0x1p53))
      fail("its input " + Twine(number) + " must hold integers");
    return Extent(static_cast<int64_t>(std::get<double>(each)));
  });
}

std::optional<Axes> Node::numbers(int number, StringRef name) {
  std::optional<Shape> found = extents(number, name);
  if (found && !graph::areFixed(*found))
    throw NeedsInputs("its input " + std::to_string(number) +
                      " depends on an extent that is not fixed");
  return found ? std::optional(graph::writtenShape(*found)) : std::nullopt;
}

Axes distinctAxes(ArrayRef<int64_t> axes, int64_t rank) {
  Axes found;
  for (int64_t axis : axes) {
    if (llvm::is_contained(found, graph::axisOf(axis, rank)))
      fail("it names the axis " + Twine(axis) + " twice");
    found.push_back(graph::axisOf(axis, rank));
  }
  return found;
}

} // namespace sluice::importer
