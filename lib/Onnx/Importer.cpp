#include "Onnx/Importer.h"
#include "Graph/Elementwise.h"
#include "Onnx/Node.h"

#include "mlir/AsmParser/AsmParser.h"

using namespace mlir;

namespace sluice::importer {

static std::string labelOf(const NodeProto &node) {
  std::string op = quoted((isStandard(node) ? "" : node.domain() + ".") + node.op_type());
  bool isNamed = !node.name().empty() || node.output().empty();
  return op.substr(1, op.size() - 2) + " " + quoted(isNamed ? node.name() : node.output(0));
}

static const Translation *translationOf(const NodeProto &node) {
  auto found = translations().find(node.op_type());
  return isStandard(node) && found != translations().end() ? &found->second : nullptr;
}

Importer::Importer(Model &model, graph::Builder &builder, ArrayRef<const NodeProto *> nodes,
                   bool readsWeights, OnnxImport &result)
    : model(model), builder(builder), readsWeights(readsWeights), result(result) {
  for (const NodeProto *node : llvm::reverse(nodes)) {
    const Translation *translation = translationOf(*node);
    if (!translation || translation->readsOnlyShapes)
      continue;
    bool feedsAShape = llvm::any_of(node->output(), [&](StringRef x) { return isStructural(x); });
    for (auto [number, name] : llvm::enumerate(node->input()))
      if (!name.empty() && (feedsAShape || llvm::is_contained(translation->structural, number)))
        structural.insert(name);
  }
}

Type Importer::typeOf(int onnxType) {
  return parseType(graphTypeName(dtypeOf(onnxType)), builder.b.getContext());
}

std::vector<Element> Importer::elementsOf(const TensorProto &proto) {
  sluice::Tensor stored = model.read(proto);
  DLDataType dtype = stored.dtype;
  if (stored.byteSize() * 8 > size_t(graph::maxKnownElements) * dtype.bits)
    fail("a constant has more than " + Twine(graph::maxKnownElements) + " elements");
  std::vector<Element> elements;
  for (size_t offset = 0; offset < stored.byteSize(); offset += dtype.bits / 8) {
    uint64_t word = 0;
    std::memcpy(&word, stored.data + offset, dtype.bits / 8);
    if (const llvm::fltSemantics *format = floatFormatOf(dtype))
      elements.emplace_back(APFloat(*format, APInt(dtype.bits, word)).convertToDouble());
    else if (dtype.code == SLUICE_DL_BOOL)
      elements.emplace_back(Extent(word != 0));
    else
      elements.emplace_back(Extent(dtype.code == kDLInt ? llvm::SignExtend64(word, dtype.bits)
                                                        : static_cast<int64_t>(word)));
  }
  return elements;
}

Tensor Importer::addWeight(StringRef name, const TensorProto &proto, bool isLiteral) {
  Type type = typeOf(proto.data_type());
  Shape shape(proto.dims().begin(), proto.dims().end());
  // What was trained stays out of the code, however small, and so does what a caller may replace.
  bool isSingle = graph::product(shape) == 1 && (isLiteral || shape.empty());
  bool holdsIndices = type.isInteger(1) || type.isSignlessInteger(32) || type.isSignlessInteger(64);
  bool isFixed = !model.isDefault(name) || isStructural(name);
  std::optional<std::vector<Element>> elements;
  if (graph::isSmall(shape) && isFixed && (isSingle || holdsIndices || isStructural(name)))
    elements = elementsOf(proto);
  if (elements && !isLiteral)
    builder.noteCompiledIn(name, model.read(proto).bytes());
  if (elements && elements->size() <= 1)
    return builder.known(type, shape, *elements);
  auto addArgument = [this, name = name.str(), &proto, type, shape] {
    std::optional<sluice::Tensor> stored =
        readsWeights ? std::optional(model.read(proto)) : std::nullopt;
    Value argument = builder.addArgument(name, type, OpenShape(shape.begin(), shape.end())).value();
    result.sources.push_back(name);
    if (stored && builder.nameOf(argument) != name)
      builder.noteOtherName(name, std::ssize(result.weights));
    if (stored)
      result.weights.push_back({builder.nameOf(argument).str(), *stored});
    return argument;
  };
  return builder.deferred(type, shape, addArgument, std::move(elements));
}

Tensor Importer::tensorNamed(StringRef name) {
  if (Tensor found = tensors.lookup(name))
    return found;
  const TensorProto *weight = model.initializers.lookup(name);
  if (!weight)
    fail(sequences.contains(name) ? quoted(name) + " is a sequence"
                                  : "nothing before it gives " + quoted(name));
  Tensor tensor = addWeight(name, *weight, /*isLiteral=*/false);
  return tensors[name] = tensor;
}

void Importer::attempt(const Twine &label, ArrayRef<std::string> outputs,
                       function_ref<void()> action) {
  try {
    return action();
  } catch (const NeedsInputs &error) {
    result.postponed.push_back((label + ": " + error.what()).str());
  } catch (const Error &error) {
    result.problems.push_back((label + ": " + error.what()).str());
  }
  lost.insert_range(outputs);
  lost.erase("");
}

void Importer::addInput(const Input &input) {
  attempt("the input " + quoted(input.name), input.name, [&] {
    if (!input.type && input.onnxType == 0)
      fail("it is no tensor, or its type is unknown");
    Type type = input.type ? input.type : typeOf(input.onnxType);
    if (isStructural(input.name))
      throw NeedsInputs("its values give a shape, axes or amounts, so it must be constant");
    if (!input.shape)
      throw NeedsInputs("its rank is unknown; give its shape");
    tensors[input.name] = builder.addArgument(input.name, type, *input.shape);
    inputs.insert(input.name);
    result.sources.push_back(input.name);
  });
}

void Importer::addOutput(const std::string &name) {
  if (!isLost(name))
    attempt("the output " + quoted(name), {},
            [&] { builder.addResult(name, tensorNamed(name).value()); });
}

void Importer::run(const NodeProto &proto) {
  const Translation *translation = translationOf(proto);
  if (!translation)
    fail("Sluice has no such op");
  Node node(*this, proto);
  Tensors results = translation->translate(node);
  node.requireAllAttributesRead();
  translated.insert(&proto);
  // A tensor at which the model was cut stays an input.
  for (auto [name, tensor] : llvm::zip(proto.output(), results))
    if (!name.empty() && !inputs.contains(name))
      tensors[name] = tensor;
}

void Importer::translate(const NodeProto &node) {
  std::vector<std::string> outputs(node.output().begin(), node.output().end());
  if (translationOf(node) &&
      llvm::any_of(namesReadBy(node), [&](StringRef x) { return isLost(x); })) {
    lost.insert_range(outputs);
    lost.erase("");
    return;
  }
  Emitter &b = builder.b;
  std::string label = labelOf(node);
  b.setLoc(
      NameLoc::get(b.getStringAttr(graph::toGraphName(StringRef(outputs.front()).take_back(100))),
                   FileLineColLoc::get(b.getStringAttr(label), 0, 0)));
  attempt(label, outputs, [&] { run(node); });
}

Tensors Importer::inlineGraph(const GraphProto &subgraph) {
  for (const TensorProto &weight : subgraph.initializer())
    tensors[weight.name()] = addWeight(weight.name(), weight, /*isLiteral=*/true);
  for (const NodeProto &node : subgraph.node())
    try {
      run(node);
    } catch (const NeedsInputs &) {
      throw;
    } catch (const Error &error) {
      fail(labelOf(node) + ": " + error.what());
    }
  return llvm::map_to_vector<2>(subgraph.output(),
                                [&](const auto &output) { return tensorNamed(output.name()); });
}

} // namespace sluice::importer
