#include "Graph/Builder.h"
#include "Fail.h"
#include "Graph/Elementwise.h"
#include "Graph/Moves.h"
#include "Support/Signature.h"

#include "sluice/abi.h"

#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/SparseTensor/IR/SparseTensor.h"
#include "mlir/IR/Verifier.h"
#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;

namespace sluice::graph {

std::string toGraphName(StringRef text) {
  std::string name = text.str();
  std::ranges::replace_if(name, [](char c) { return !llvm::isAlnum(c) && c != '.'; }, '_');
  return !name.empty() && (llvm::isAlpha(name[0]) || name[0] == '_') ? name : "_" + name;
}

int64_t axisOf(int64_t axis, int64_t rank) {
  if (axis < -rank || axis >= rank)
    fail(llvm::formatv("the axis {0} is not in [{1}, {2})", axis, -rank, rank));
  return fromEndIfNegative(axis, rank);
}

std::string typeText(Type type) { return llvm::formatv("{0}", type); }

Value Tensor::value() const {
  if (!state->value)
    state->value = builder().wrap(state->emit(), shape()).state->value;
  return state->value;
}

Builder::Builder(ModuleOp module, StringRef name)
    : b(UnknownLoc::get(module.getContext()), module.getContext()) {
  b.getContext()
      ->loadDialect<SluiceDialect, cf::ControlFlowDialect, func::FuncDialect, linalg::LinalgDialect,
                    math::MathDialect>();
  b.setInsertionPointToEnd(module.getBody());
  function = func::FuncOp::create(b, toGraphName(name), b.getFunctionType({}, {}));
  b.setInsertionPointToEnd(function.addEntryBlock());
  // A .safetensors file has no tensor of this name.
  claim("__metadata__");
}

StringAttr Builder::claim(StringRef name) {
  std::string stem = toGraphName(name), unique = stem;
  for (int &count = names[stem]; ++count > 1;)
    if (unique = stem + "_" + std::to_string(count); names.try_emplace(unique, 1).second)
      break;
  return b.getStringAttr(unique);
}

Value Builder::addNamedArgument(StringRef name, Type type) {
  argumentAttributes.emplace_back().set(Signature::nameAttrName, claim(name));
  return function.front().addArgument(type, b.getUnknownLoc());
}

Tensor Builder::addArgument(StringRef name, Type type, ArrayRef<std::optional<Extent>> extents,
                            Attribute encoding) {
  SmallVector<int64_t> written;
  for (const std::optional<Extent> &extent : extents)
    written.push_back(extent && !extent->isOpen() ? *extent->constant() : ShapedType::kDynamic);
  Value value = addNamedArgument(name, RankedTensorType::get(written, type, encoding));
  Shape shape;
  for (auto [axis, extent] : llvm::enumerate(extents))
    shape.push_back(extent ? *extent
                           : sizes.extentOf(tensor::DimOp::create(
                                                b, value, sizes.valueOf(static_cast<int64_t>(axis)))
                                                .getResult(),
                                            /*isCount=*/true));
  typeOf(type, shape);
  return wrap(value, shape);
}

Value Builder::addScalarArgument(StringRef name, Type type) { return addNamedArgument(name, type); }

void Builder::markWrittenOver(const Tensor &argument) {
  auto own = dyn_cast<BlockArgument>(argument.value());
  if (!own)
    fail("only an argument can be updated in place");
  argumentAttributes[own.getArgNumber()].set(Signature::inOutAttrName, b.getUnitAttr());
}

void Builder::markWeights(size_t count) {
  for (NamedAttrList &attributes : MutableArrayRef(argumentAttributes).take_back(count))
    attributes.set(Signature::weightAttrName, b.getUnitAttr());
}

void Builder::noteOtherName(StringRef key, int64_t weight) {
  storedKeys.push_back(b.getArrayAttr({b.getStringAttr(key), b.getI64IntegerAttr(weight)}));
}

void Builder::noteCompiledIn(StringRef key, StringRef bytes) {
  storedKeys.push_back(b.getStrArrayAttr({key, bytes}));
}

StringRef Builder::nameOf(Value argument) {
  unsigned number = cast<BlockArgument>(argument).getArgNumber();
  return cast<StringAttr>(argumentAttributes[number].get(Signature::nameAttrName));
}

void Builder::addResult(StringRef name, Value value) {
  results.push_back(value);
  resultAttributes.push_back(b.getDictionaryAttr({{Signature::nameAttrName, claim(name)}}));
}

func::FuncOp Builder::finish() {
  func::ReturnOp::create(b, b.getUnknownLoc(), results);
  function.setType(b.getFunctionType(function.front().getArgumentTypes(), TypeRange(results)));
  function.setAllArgAttrs(llvm::map_to_vector(argumentAttributes, [&](const NamedAttrList &each) {
    return each.getDictionary(b.getContext());
  }));
  function.setAllResultAttrs(resultAttributes);
  if (!storedKeys.empty() && !argumentAttributes.empty() &&
      argumentAttributes.back().get(Signature::weightAttrName))
    function->setAttr(Signature::storedKeysAttrName, b.getArrayAttr(storedKeys));
  IRRewriter rewriter(b.getContext());
  (void)runRegionDCE(rewriter, function.getBody());
  return function;
}

RankedTensorType Builder::typeOf(Type type, ArrayRef<Extent> shape) {
  if (shape.size() > SLUICE_MAX_RANK)
    fail(llvm::formatv("a tensor has rank {0}, but the limit is {1}", shape.size(),
                       SLUICE_MAX_RANK));
  int64_t count = 1;
  for (const Extent &each : shape) {
    int64_t extent = each.constant().value_or(1);
    if (extent < 0 || llvm::MulOverflow(count, std::max<int64_t>(extent, 1), count) != 0 ||
        count >= sizeLimit)
      fail(shapeText(shape) + " is not a possible shape");
  }
  return RankedTensorType::get(writtenShape(shape), type);
}

Tensor Builder::wrap(Value value, ArrayRef<Extent> shape) {
  shapes.try_emplace(value, shape);
  return Tensor({this, elementTypeOf(value), Shape(shape), value});
}

Tensor Builder::deferred(Type type, ArrayRef<Extent> shape, std::function<Value()> emit,
                         std::optional<std::vector<Element>> elements) {
  typeOf(type, shape);
  Tensor tensor({this, type, Shape(shape), nullptr, std::move(emit), std::move(elements)});
  if (tensor.elements() && tensor.elements()->size() == 1)
    tensor.state->uniform = tensor.elements()->front();
  return tensor;
}

Tensor Builder::known(Type type, ArrayRef<Extent> shape, std::vector<Element> elements) {
  auto emit = [this, type, shape = Shape(shape), elements] {
    return emitElements(*this, type, shape, elements);
  };
  return deferred(type, shape, emit, std::move(elements));
}

Tensor Builder::full(Type type, ArrayRef<Extent> shape, const Element &element) {
  std::optional<std::vector<Element>> elements;
  if (auto written = typeOf(type, shape);
      written.hasStaticShape() && written.getNumElements() <= maxKnownElements)
    elements.emplace(written.getNumElements(), element);
  auto emit = [this, type, shape = Shape(shape), element] {
    return emitElements(*this, type, shape, element);
  };
  Tensor tensor = deferred(type, shape, emit, std::move(elements));
  tensor.state->uniform = element;
  return tensor;
}

/// Lets an op's shape rules see the extents that the builder knows. What they leave open is checked
/// when the graph is compiled.
class Builder::Rules : public ShapeRules {
public:
  explicit Rules(Builder &builder)
      : ShapeRules([this](const Twine &message) { problem = message.str(); }), builder(builder) {}

  Indices shapeOf(Value tensor) override {
    return toIndices(builder.b, builder.sizes.mixed(builder.shapes.lookup(tensor)));
  }
  Index indexOf(OpFoldResult operand) override { return {builder.b, operand}; }

  std::string problem;

private:
  Builder &builder;
};

/// MLIR gives the number of an operand that breaks its constraint. The user knows only its name.
void Builder::verifyOperands(Operation *op) {
  std::string problem;
  ScopedDiagnosticHandler handler(b.getContext(), [&](Diagnostic &diagnostic) {
    ArrayRef<DiagnosticArgument> parts = diagnostic.getArguments();
    const auto *number = llvm::find_if(parts, [](const DiagnosticArgument &part) {
      return part.getKind() == DiagnosticArgument::DiagnosticArgumentKind::Unsigned;
    });
    llvm::raw_string_ostream out(problem);
    if (number != parts.end() && number->getAsUnsigned() < op->getNumOperands()) {
      Value operand = uncast(op->getOperand(number->getAsUnsigned()));
      out << (isa<BlockArgument>(operand) ? "'" + nameOf(operand).str() + "'" : "an operand");
      parts = {number + 1, parts.end()};
    }
    for (const DiagnosticArgument &part : parts)
      out << part;
  });
  if (failed(verify(op)))
    fail(problem);
}

Tensors Builder::add(StringRef name, ArrayRef<OperandGroup> operands,
                     ArrayRef<NamedAttribute> attributes) {
  OperationState state(b.getLoc(), name);
  if (!state.name.hasInterface<ShapeRulesOpInterface>())
    fail("there is no op '" + name + "'");
  SmallVector<int32_t> counts;
  for (const OperandGroup &group : operands) {
    state.addOperands(group);
    counts.push_back(static_cast<int32_t>(group.size()));
  }
  for (NamedAttribute attribute : attributes)
    state.attributes.push_back(attribute);
  if (state.name.hasTrait<OpTrait::AttrSizedOperandSegments>())
    state.addAttribute("operandSegmentSizes", b.getDenseI32ArrayAttr(counts));

  // The rules belong to an op, so they are asked of a draft. Only `quantize` looks at its result.
  state.types = {RankedTensorType::get({}, b.getIntegerType(8, /*isSigned=*/false))};
  OwningOpRef<Operation *> draft = Operation::create(state);
  Rules rules(*this);
  ResultShapes found = cast<ShapeRulesOpInterface>(*draft).applyShapeRules(rules);
  if (failed(found) || rules.hasFailed())
    fail(rules.problem);

  SmallVector<Shape> resultShapes;
  state.types.clear();
  for (const ResultShape &result : *found) {
    Shape &shape = resultShapes.emplace_back();
    for (Index extent : result.extents)
      shape.push_back(sizes.extentOf(extent.toFoldResult(b), /*isCount=*/true));
    state.types.push_back(typeOf(result.elementType, shape));
  }
  Operation *op = b.insert(Operation::create(state));
  verifyOperands(op);
  Tensors tensors;
  for (auto [result, shape] : llvm::zip(op->getResults(), resultShapes))
    tensors.push_back(wrap(result, shape));
  return tensors;
}

} // namespace sluice::graph
