#include "Onnx/Import.h"
#include "Compile/Artifact.h"
#include "Onnx/Node.h"
#include "Support/Signature.h"

using namespace mlir;

namespace sluice {
namespace {

using namespace importer;

/// The names of extents bind nothing: exporters reuse them for extents that differ.
Input describe(const onnx::ValueInfoProto &info) {
  const onnx::TypeProto::Tensor &tensor = info.type().tensor_type();
  Input input{.name = info.name(), .onnxType = tensor.elem_type()};
  if (tensor.has_shape())
    input.shape = llvm::map_to_vector(tensor.shape().dim(), [](const auto &each) {
      return each.has_dim_value() && each.dim_value() >= 0 ? std::optional<Extent>(each.dim_value())
                                                           : std::nullopt;
    });
  return input;
}

/// The part of a model that the options name.
struct Part {
  std::vector<Input> inputs;
  std::vector<std::string> outputs;
  std::vector<const NodeProto *> nodes;
};

void translate(Importer &importer, const Part &part) {
  for (const Input &input : part.inputs)
    importer.addInput(input);
  for (const NodeProto *node : part.nodes)
    importer.translate(*node);
}

/// Such a model scales whole activations, so that a sample's result depends on its batch.
void refuseQuantized(const Part &part) {
  for (const NodeProto *node : part.nodes)
    if (StringRef op = node->op_type();
        op.contains("Quant") || op.contains("quantize") || op.contains("Integer") ||
        op.starts_with("QLinear") || llvm::is_contained({"MatMulNBits", "QAttention", "QGemm"}, op))
      fail("the model is quantised already: it has the op " + quoted(op) +
           ". Start from its float file, and compile that with --weights int8");
}

void applyShape(Part &part, StringRef request) {
  auto [name, dims] = request.rsplit('=');
  auto input = llvm::find_if(part.inputs, [name = name](const Input &each) {
    return each.name == name || graph::toGraphName(each.name) == name;
  });
  if (!request.contains('='))
    fail("a shape is NAME=DIMS, such as ids=?x128, but got " + quoted(request));
  if (input == part.inputs.end())
    fail("a shape is given for " + quoted(name) + ", which is no input");
  std::optional<SmallVector<int64_t>> shape =
      dims.empty() ? SmallVector<int64_t>() : parseDims(dims);
  if (!shape)
    fail("a shape is NAME=DIMS, such as ids=?x128, but got " + quoted(request));
  // An extent that the request leaves open stays as the model has it.
  if (!input->shape || input->shape->size() != shape->size())
    input->shape = OpenShape(shape->size());
  for (auto [extent, given] : llvm::zip(*input->shape, *shape))
    if (ShapedType::isStatic(given))
      extent = given;
}

class Reader {
public:
  explicit Reader(const MappedFile &file) : model(file) {}

  Part findPart(ArrayRef<std::string> inputs, ArrayRef<std::string> outputs) {
    Part part{{}, outputs, {}};
    for (const auto &name : llvm::concat<const std::string>(inputs, outputs))
      if (!model.hasTensor(name))
        fail("the model has no tensor named " + quoted(name));
    if (outputs.empty())
      for (const onnx::ValueInfoProto &output : model.graph().output())
        part.outputs.push_back(output.name());
    if (part.outputs.empty())
      fail("the model has no outputs");
    llvm::StringSet<> needed, taken;
    part.nodes = model.nodesBetween(inputs, part.outputs, needed);
    for (const std::string &name : inputs) {
      if (!needed.contains(name))
        fail("the outputs do not depend on " + quoted(name));
      if (taken.insert(name).second)
        part.inputs.push_back(describeCut(name));
    }
    bool isWhole = inputs.empty() && outputs.empty();
    for (const onnx::ValueInfoProto &own : model.graph().input())
      if (!model.initializers.contains(own.name()) && (isWhole || needed.contains(own.name())) &&
          taken.insert(own.name()).second)
        part.inputs.push_back(describe(own));
    return part;
  }

  Model model;
  MLIRContext context{MLIRContext::Threading::DISABLED};

private:
  /// Finds a tensor's type by translating what gives it, or else takes the model's word for it.
  Input describeCut(const std::string &name) {
    OwningOpRef<ModuleOp> scratch = ModuleOp::create(UnknownLoc::get(&context));
    graph::Builder builder(*scratch, "before");
    OnnxImport unused;
    Part before = findPart({}, name);
    Importer importer(model, builder, before.nodes, /*readsWeights=*/false, unused);
    translate(importer, before);
    if (!importer.isLost(name)) {
      graph::Tensor tensor = importer.tensorNamed(name);
      return {name, tensor.type(), llvm::map_to_vector(tensor.shape(), [](const Extent &each) {
                return each.isOpen() ? std::nullopt : std::optional(each);
              })};
    }
    for (const auto *infos :
         {&model.graph().input(), &model.graph().output(), &model.graph().value_info()})
      for (const onnx::ValueInfoProto &info : *infos)
        if (info.name() == name)
          return describe(info);
    return {name};
  }
};

} // namespace

bool isOnnxPath(StringRef path) { return path.ends_with_insensitive(".onnx"); }

std::string describeProblems(ArrayRef<std::string> problems) {
  constexpr size_t maxLines = 200;
  size_t count = problems.size();
  if (count == 0)
    return "";
  return llvm::formatv("Sluice cannot translate {0} in the model:\n  {1}{2}",
                       count == 1 ? "one thing" : std::to_string(count) + " things",
                       llvm::join(problems.take_front(maxLines), "\n  "),
                       count > maxLines ? "\n  and " + std::to_string(count - maxLines) + " more"
                                        : "");
}

void OnnxImport::requireWhole() const {
  if (auto all = llvm::to_vector(llvm::concat<const std::string>(problems, postponed));
      !all.empty())
    fail(describeProblems(all));
}

OnnxImport importOnnx(const MappedFile &file, const OnnxOptions &options) {
  Reader reader(file);
  Part part = reader.findPart(options.inputs, options.outputs);
  refuseQuantized(part);
  for (const std::string &request : options.shapes)
    applyShape(part, request);

  OnnxImport result;
  result.graph.path = file.name();
  result.files = reader.model.files();
  OwningOpRef<ModuleOp> module = ModuleOp::create(UnknownLoc::get(&reader.context));
  graph::Builder builder(*module, options.name.empty() ? stemOf(result.graph) : options.name);
  Importer importer(reader.model, builder, part.nodes, options.readsWeights, result);
  translate(importer, part);
  for (const std::string &output : part.outputs)
    importer.addOutput(output);
  for (const onnx::ValueInfoProto &input : reader.model.graph().input())
    if (importer.isStructural(input.name()))
      result.structuralInputs.push_back(input.name());
  if (!result.problems.empty() || !result.postponed.empty())
    return result;

  if (options.marksWeights)
    builder.markWeights(result.weights.size());
  func::FuncOp function = builder.finish();
  for (Value argument : function.getArguments())
    result.arguments.push_back(builder.nameOf(argument).str());
  llvm::raw_string_ostream text(result.text), source(result.graph.source);
  function.print(text, OpPrintingFlags().useLocalScope());
  text << "\n";
  // In the generic form values have only numbers, and so keep the names in their locations.
  module->print(source, OpPrintingFlags().printGenericOpForm().enableDebugInfo());
  return result;
}

std::vector<std::string> supportedOnnxOps() {
  std::vector<std::string> names;
  for (const auto &[name, translation] : translations())
    if (!translation.isPartial)
      names.push_back(name.str());
  llvm::sort(names);
  return names;
}

} // namespace sluice
