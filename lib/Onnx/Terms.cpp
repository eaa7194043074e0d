#include "Onnx/Terms.h"
#include "Fail.h"
#include "Graph/Elementwise.h"

using namespace llvm;

namespace sluice::importer {
namespace {

/// No loop that is recognised comes near this.
constexpr size_t maxNodes = 1000;

bool consume(const Term *term, StringRef &pattern, Captures &captures) {
  pattern = pattern.ltrim();
  StringRef head = pattern.take_until([](char c) { return StringRef("(,)").contains(c); });
  pattern = pattern.drop_front(head.size());
  if (head.consume_front("$"))
    return captures.try_emplace(head, term).first->second == term;
  if (head != term->head || pattern.consume_front("(") == term->arguments.empty())
    return false;
  for (auto [number, argument] : enumerate(term->arguments))
    if (!consume(argument, pattern, captures) ||
        !pattern.consume_front(number + 1 < term->arguments.size() ? "," : ")"))
      return false;
  return true;
}

std::string numberText(const Element &element) {
  if (const double *real = std::get_if<double>(&element))
    return formatv("{0}", format("%.17g", *real));
  std::optional<int64_t> number = std::get<Extent>(element).constant();
  return number ? std::to_string(*number) : "";
}

bool isDefault(const AttributeProto &attribute) {
  if (attribute.name() == "keepdims")
    return attribute.i() == 1;
  return is_contained({"allowzero", "axis", "noop_with_empty_axes", "start"}, attribute.name()) &&
         attribute.type() == AttributeProto::INT && attribute.i() == 0;
}

} // namespace

bool matches(const Term *term, StringRef pattern, Captures &captures) {
  Captures found = captures;
  if (!term || !consume(term, pattern, found) || !pattern.empty())
    return false;
  captures = std::move(found);
  return true;
}

const Term *Terms::make(std::string head, std::vector<const Term *> arguments, std::string tensor) {
  Term &term = known.try_emplace({head, arguments}, Term{head, arguments, {}}).first->second;
  if (!tensor.empty())
    term.tensor = std::move(tensor);
  return &term;
}

const Term *Terms::lookUp(const std::string &name, const Scope &scope) {
  if (const Term *own = scope.lookup(name))
    return own;
  if (name.empty() || importer.sequences.contains(name))
    return make(name.empty() ? "none" : importer.sequences.lookup(name) ? "sequence" : "[]");
  Tensor tensor = importer.tensorNamed(name);
  if (tensor.elements() && tensor.elements()->empty())
    return make("[]", {}, name);
  bool isSingle = tensor.uniformElement() && product(tensor.shape()) == 1;
  if (std::string number = isSingle ? numberText(*tensor.uniformElement()) : ""; !number.empty())
    return make(number);
  const NodeProto *producer = importer.model.producerOf(name);
  if (producer && producer->op_type() == "Identity" && importer.hasTranslated(*producer) &&
      ++nodesSeen < maxNodes)
    return lookUp(producer->input(0), {});
  return make("@" + name, {}, name);
}

const Term *Terms::ofConstant(const TensorProto &tensor) {
  sluice::Tensor stored = importer.model.read(tensor);
  if (stored.bytes().find_first_not_of('\0') == StringRef::npos)
    return make(stored.byteSize() == 0 ? "[]" : "0");
  std::vector<Element> elements = importer.elementsOf(tensor);
  return make(elements.size() == 1 ? numberText(elements[0]) : "constant");
}

std::vector<const Term *> Terms::outputsOf(const GraphProto &graph, Scope scope, size_t depth) {
  if ((nodesSeen += graph.node_size() + graph.initializer_size() + 1) > maxNodes)
    fail("its body is too long to be an embedding bag's");
  for (const TensorProto &tensor : graph.initializer())
    scope[tensor.name()] = ofConstant(tensor);
  for (const NodeProto &node : graph.node()) {
    const Term *term = ofNode(node, scope, depth);
    for (auto [number, name] : enumerate(node.output()))
      scope[name] = number == 0 ? term : make("output" + std::to_string(number), {term});
  }
  std::vector<const Term *> outputs;
  for (const onnx::ValueInfoProto &output : graph.output())
    outputs.push_back(lookUp(output.name(), scope));
  return outputs;
}

const Term *Terms::ofNode(const NodeProto &node, const Scope &scope, size_t depth) {
  std::string head = isStandard(node) ? node.op_type() : "foreign";
  std::vector<const Term *> arguments;
  for (const std::string &name : node.input())
    arguments.push_back(lookUp(name, scope));
  if (head == "Identity" && arguments.size() == 1)
    return arguments[0];
  // Scripts cast their literals to the type of what they meet.
  if (int64_t number = 0; head == "CastLike" && !arguments.empty() &&
                          !StringRef(arguments[0]->head).getAsInteger(10, number))
    return arguments[0];
  std::map<std::string, const AttributeProto *> attributes;
  for (const AttributeProto &attribute : node.attribute())
    attributes[attribute.name()] = &attribute;
  // In reverse, so that `then_branch` comes before `else_branch`.
  for (const auto &[name, attribute] : reverse(attributes)) {
    if (head == "Constant" && attribute->has_t())
      return ofConstant(attribute->t());
    if (attribute->has_g()) {
      Scope inner = scope;
      std::string marks(depth, '\'');
      for (auto [number, input] : enumerate(attribute->g().input()))
        inner[input.name()] = make(number == 0   ? "step" + marks
                                   : number == 1 ? "true"
                                                 : "carried" + std::to_string(number - 2) + marks);
      append_range(arguments, outputsOf(attribute->g(), inner, depth + (head == "Loop" ? 1 : 0)));
    } else if (name == "axes" && attribute->ints_size() == 1) {
      // Later opsets have it as an input.
      arguments.push_back(make(std::to_string(attribute->ints(0))));
    } else if (!isDefault(*attribute)) {
      head += "<" + name + "=" +
              (attribute->type() == AttributeProto::INT ? std::to_string(attribute->i()) : "?") +
              ">";
    }
  }
  return make(head, arguments);
}

const Term *Terms::ofLoop(const NodeProto &loop) { return ofNode(loop, {}, 0); }

const Term *Terms::producerOf(const Term *tensor) {
  const NodeProto *node = importer.model.producerOf(tensor->tensor);
  // Past a cut, or before this node, nothing has been translated.
  bool isAtHand = node && importer.hasTranslated(*node) && node->op_type() != "Constant";
  return isAtHand ? ofNode(*node, {}, 0) : nullptr;
}

} // namespace sluice::importer
