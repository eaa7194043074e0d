#include "Graph/OpList.h"
#include "Fail.h"
#include "Graph/Bags.h"
#include "Graph/Formulas.h"
#include "Graph/Gathers.h"
#include "Graph/Moves.h"
#include "Graph/Products.h"

#include "mlir/AsmParser/AsmParser.h"
#include "mlir/Dialect/SparseTensor/IR/SparseTensor.h"
#include "llvm/ADT/StringExtras.h"

using namespace mlir;
namespace json = llvm::json;

namespace sluice::graph {
namespace {

/// What a node gives: tensors, numbers and extents, or scalars that are known only at launch.
using Item = std::variant<Tensor, Element, Value>;
using Items = SmallVector<Item, 1>;

template <typename Found>
auto &&expected(Found &&found, StringRef what) {
  if (!found)
    fail("an argument is not " + what);
  return std::move(*found);
}

/// One argument of a node.
class Argument {
public:
  Argument(Builder &builder, ArrayRef<Items> earlier, const json::Value &given)
      : builder(builder), earlier(earlier), given(given) {}

  bool isNull() const { return given.kind() == json::Value::Null; }
  StringRef text() const { return expected(given.getAsString(), "text"); }
  int64_t integer() const { return expected(given.getAsInteger(), "an integer"); }
  Type type() const { return isNull() ? nullptr : parseType(text(), builder.b.getContext()); }
  Tensor tensor() const { return isNull() ? Tensor() : as<Tensor>("a tensor"); }
  Element element() const { return as<Element>("a number"); }
  Extent extent() const {
    Element number = element();
    return expected(std::get_if<Extent>(&number), "an integer");
  }

  /// Of a list, what `read` makes of each entry.
  template <typename Read>
  auto each(Read read) const {
    return llvm::map_to_vector(expected(given.getAsArray(), "a list"), [&](const json::Value &own) {
      return std::invoke(read, Argument(builder, earlier, own));
    });
  }
  Shape shape() const { return Shape(each(&Argument::extent)); }

  Item item() const {
    if (std::optional<bool> truth = given.getAsBoolean())
      return Extent(*truth);
    if (std::optional<uint64_t> large = given.getAsUINT64())
      return Extent(static_cast<int64_t>(*large));
    if (given.kind() == json::Value::Number)
      return Extent(integer());
    const json::Object &object = expected(given.getAsObject(), "a tensor or a number");
    if (std::optional<StringRef> real = object.getString("real"))
      return std::strtod(real->str().c_str(), nullptr);
    auto node = static_cast<size_t>(object.getInteger("node").value_or(-1));
    auto result = static_cast<size_t>(object.getInteger("result").value_or(0));
    if (node >= earlier.size() || result >= earlier[node].size())
      fail("no earlier node gives an argument");
    return earlier[node][result];
  }

  /// As an operand of an op.
  Value value() const {
    if (isNull())
      return nullptr;
    Item found = item();
    if (const auto *own = std::get_if<Tensor>(&found))
      return own->value();
    return std::holds_alternative<Value>(found) ? std::get<Value>(found)
                                                : builder.sizes.valueOf(extent());
  }

  OperandGroup group() const {
    OperandGroup values;
    if (given.getAsArray())
      values.append(each(&Argument::value));
    return given.getAsArray() ? values : OperandGroup(value());
  }

  /// Null for null and for false.
  Attribute attribute() const {
    Emitter &b = builder.b;
    if (isNull() || given.getAsBoolean())
      return given == true ? b.getUnitAttr() : nullptr;
    if (given.kind() == json::Value::Number)
      return b.getI64IntegerAttr(integer());
    if (const json::Array *list = given.getAsArray())
      return list->empty() || !list->front().getAsObject()
                 ? Attribute(b.getDenseI64ArrayAttr(each(&Argument::integer)))
                 : b.getArrayAttr(each(&Argument::attribute));
    const auto &[kind, spelling] = *expected(given.getAsObject(), "an attribute").begin();
    if (kind == "real")
      return b.getF64FloatAttr(std::get<double>(element()));
    std::string text = llvm::formatv("#sluice<{0} {1}>", StringRef(kind),
                                     expected(spelling.getAsString(), "text"));
    if (Attribute parsed = parseAttribute(text, b.getContext()))
      return parsed;
    fail(text + " does not exist");
  }

  NamedAttrList attributes() const {
    NamedAttrList all;
    for (const auto &[name, own] : expected(given.getAsObject(), "a dictionary"))
      if (Attribute found = Argument(builder, earlier, own).attribute())
        all.set(name, found);
    return all;
  }

private:
  template <typename Kind>
  Kind as(StringRef what) const {
    Item found = item();
    return expected(std::get_if<Kind>(&found), what);
  }

  Builder &builder;
  ArrayRef<Items> earlier;
  const json::Value &given;
};

using Arguments = ArrayRef<Argument>;

Items itemsOf(ArrayRef<Tensor> tensors) { return {tensors.begin(), tensors.end()}; }

/// A name, a type, an extent or null for each axis, and whether it is written over.
Items addArgument(Builder &builder, Arguments x) {
  auto extents = x[2].each([](const Argument &each) {
    return each.isNull() ? std::nullopt : std::optional(each.extent());
  });
  Tensor argument = builder.addArgument(x[0].text(), x[1].type(), extents);
  if (x[3].attribute())
    builder.markWrittenOver(argument);
  return {argument};
}

/// A name and a rank. A caller passes only the shape of a sparse tensor.
Items addShapeArgument(Builder &builder, Arguments x) {
  using namespace sparse_tensor;
  MLIRContext *context = builder.b.getContext();
  context->loadDialect<SparseTensorDialect>();
  auto rank = static_cast<size_t>(x[1].integer());
  // No encoding has rank 0, so that takes an element of its own.
  Attribute encoding;
  if (SmallVector<LevelType> levels(rank, LevelType(LevelFormat::Compressed)); rank > 0)
    encoding = SparseTensorEncodingAttr::get(context, levels, {}, {}, 0, 0, {}, {});
  return {builder.addArgument(x[0].text(), builder.b.getI64Type(),
                              SmallVector<std::optional<Extent>>(rank), encoding)};
}

Items addScalarArgument(Builder &builder, Arguments x) {
  Value scalar = builder.addScalarArgument(x[0].text(), x[1].type());
  if (scalar.getType().isIndex())
    return {builder.sizes.extentOf(scalar, /*isCount=*/false)};
  return {scalar};
}

/// A type for the result, then tensors and numbers. A number takes the type in which the last
/// tensor is computed.
Items addFormula(Builder &builder, StringRef name, Arguments x) {
  Type type;
  Items operands = llvm::map_to_vector<1>(x.drop_front(), std::mem_fn(&Argument::item));
  for (const Item &operand : operands)
    if (const auto *tensor = std::get_if<Tensor>(&operand))
      type = widenedType(tensor->type());
  Tensors tensors;
  for (auto [operand, given] : llvm::zip(operands, x.drop_front()))
    tensors.push_back(std::holds_alternative<Element>(operand) && type
                          ? builder.full(type, {}, given.element())
                          : given.tensor());
  return {apply(name, tensors, x[0].type())};
}

Items addPad(Builder &builder, Arguments x) {
  PadMode mode = expected(symbolizePadMode(x[1].text()), "a mode of a pad");
  return {pad(x[0].tensor(), mode, x[2].shape(), x[3].shape(), x[4].value())};
}

/// A tensor, the type that it must have, and an extent for each axis or null for its own.
Items addExpectation(Builder &builder, Arguments x) {
  Tensor tensor = x[0].tensor();
  auto extents = x[2].each([](const Argument &each) { return each; });
  if (tensor.type() != x[1].type() || std::ssize(extents) != tensor.rank())
    fail("its result is " + typeText(tensor.type()) + shapeText(tensor.shape()));
  Shape shape = tensor.shape();
  for (auto [own, given] : llvm::zip(shape, extents))
    own = given.isNull() ? own : given.extent();
  return {withShape(tensor, shape)};
}

/// A tensor and an axis.
Items addReversal(Builder &builder, Arguments x) {
  Tensor tensor = x[0].tensor();
  int64_t axis = axisOf(x[1].integer(), tensor.rank());
  return {take(tensor, axis, tensor.shape()[axis] - 1, tensor.shape()[axis], -1)};
}

/// The place in the user's model of the nodes that follow. It has no line, as in an ONNX model.
Items setPlace(Builder &builder, Arguments x) {
  builder.b.setLoc(FileLineColLoc::get(builder.b.getStringAttr(x[0].text()), 0, 0));
  return {};
}

/// A tensor, an axis, and a slice's start, stop and step.
Items addSlice(Builder &, Arguments x) {
  Tensor tensor = x[0].tensor();
  return {slice(tensor, axisOf(x[1].integer(), tensor.rank()), x[2].extent(), x[3].extent(),
                x[4].integer())};
}

/// A tensor, an axis, a first position and a count.
Items addRange(Builder &, Arguments x) {
  Tensor tensor = x[0].tensor();
  return {take(tensor, axisOf(x[1].integer(), tensor.rank()), x[2].extent(), x[3].extent())};
}

/// A type, a shape and the elements.
Items addConstant(Builder &builder, Arguments x) {
  auto elements = x[2].each(&Argument::element);
  return {builder.known(x[0].type(), x[1].shape(), {elements.begin(), elements.end()})};
}

struct Kind {
  size_t arguments;
  Items (*add)(Builder &, Arguments);
};

const llvm::StringMap<Kind> &kinds() {
  using B = Builder;
  using X = Arguments;
  static const llvm::StringMap<Kind> table = {
      {"place", {1, setPlace}},
      {"other_name",
       {2,
        [](B &builder, X x) -> Items {
          builder.noteOtherName(x[0].text(), x[1].integer());
          return {};
        }}},
      {"compiled_in",
       {2,
        [](B &builder, X x) -> Items {
          builder.noteCompiledIn(x[0].text(), llvm::fromHex(x[1].text()));
          return {};
        }}},
      {"argument", {4, addArgument}},
      {"shape_argument", {2, addShapeArgument}},
      {"scalar_argument", {2, addScalarArgument}},
      {"scalar",
       {2,
        [](B &builder, X x) -> Items {
          return {Scalar::of(builder.b, builder.sizes, x[0].element(), x[1].type()).value};
        }}},
      {"only_element", {1, [](B &, X x) -> Items { return {onlyElement(x[0].tensor())}; }}},

      {"extent",
       {2,
        [](B &, X x) -> Items {
          Tensor tensor = x[0].tensor();
          return {tensor.shape()[axisOf(x[1].integer(), tensor.rank())]};
        }}},
      {"add_extents", {2, [](B &, X x) -> Items { return {x[0].extent() + x[1].extent()}; }}},
      {"multiply_extents", {2, [](B &, X x) -> Items { return {x[0].extent() * x[1].extent()}; }}},
      {"divide_extents",
       {2, [](B &, X x) -> Items { return {floorDivide(x[0].extent(), x[1].extent())}; }}},
      {"smaller_extent",
       {2, [](B &, X x) -> Items { return {smaller(x[0].extent(), x[1].extent())}; }}},
      {"larger_extent",
       {2, [](B &, X x) -> Items { return {larger(x[0].extent(), x[1].extent())}; }}},
      {"require_equal",
       {3,
        [](B &builder, X x) -> Items {
          builder.sizes.requireEqual(x[0].extent(), x[1].extent(), x[2].text());
          return {};
        }}},

      {"constant", {3, addConstant}},
      {"full",
       {3,
        [](B &builder, X x) -> Items {
          Tensor one = convert(builder.full(std::holds_alternative<double>(x[2].element())
                                                ? Type(builder.b.getF64Type())
                                                : builder.b.getI64Type(),
                                            {}, x[2].element()),
                               x[0].type());
          return {broadcastTo(one, x[1].shape())};
        }}},
      {"arange",
       {4,
        [](B &builder, X x) -> Items {
          return {arange(builder, x[0].type(), x[1].extent(), x[2].extent(), x[3].extent())};
        }}},
      {"convert", {2, [](B &, X x) -> Items { return {convert(x[0].tensor(), x[1].type())}; }}},
      {"promote", {1, [](B &, X x) { return itemsOf(promote(x[0].each(&Argument::tensor))); }}},

      {"expect", {3, addExpectation}},
      {"reshape", {2, [](B &, X x) -> Items { return {reshape(x[0].tensor(), x[1].shape())}; }}},
      {"broadcast",
       {2, [](B &, X x) -> Items { return {broadcastTo(x[0].tensor(), x[1].shape())}; }}},
      {"transpose",
       {2,
        [](B &, X x) -> Items {
          return {transpose(x[0].tensor(), x[1].each(&Argument::integer))};
        }}},
      {"concat",
       {2,
        [](B &, X x) -> Items { return {concat(x[0].each(&Argument::tensor), x[1].integer())}; }}},
      {"reverse", {2, addReversal}},
      {"slice", {5, addSlice}},
      {"range", {4, addRange}},
      {"index",
       {2, [](B &, X x) -> Items { return {index(x[0].tensor(), x[1].each(&Argument::tensor))}; }}},
      {"gather_along",
       {3,
        [](B &, X x) -> Items {
          return {gatherAlong(x[0].tensor(), x[1].integer(), x[2].tensor())};
        }}},

      {"matmul", {2, [](B &, X x) -> Items { return {matmul(x[0].tensor(), x[1].tensor())}; }}},
      {"einsum",
       {2,
        [](B &, X x) -> Items {
          return {einsum(x[0].text().str(), x[1].each(&Argument::tensor))};
        }}},
      {"running_sum",
       {2,
        [](B &, X x) -> Items {
          return {runningSum(x[0].tensor(), x[1].integer(), false, false)};
        }}},

      {"pad", {5, addPad}},
      {"sluice.embedding_bag",
       {2,
        [](B &, X x) -> Items {
          auto given = x[0].each(&Argument::tensor);
          given.resize(4);
          return {embeddingBag({given[0], given[1], given[2], given[3]}, x[1].attributes())};
        }}},
      {"is_same_shape",
       {2, [](B &builder, X x) -> Items {
          return {IsSameShapeOp::create(builder.b, x[0].value(), x[1].value()).getResult()};
        }}}};
  return table;
}

Items addNode(Builder &builder, StringRef name, Arguments arguments) {
  if (isFormula(name) && arguments.size() > 1)
    return addFormula(builder, name, arguments);
  if (auto kind = kinds().find(name);
      kind != kinds().end() && kind->second.arguments == arguments.size())
    return kind->second.add(builder, arguments);
  // Any op of the dialect: its operands in the order of its definition, then its attributes.
  if (arguments.size() != 2)
    fail("there is no op '" + name + "' with " + Twine(arguments.size()) + " arguments");
  auto operands = arguments[0].each(&Argument::group);
  return itemsOf(builder.add(name, operands, arguments[1].attributes()));
}

} // namespace

void buildOpList(ModuleOp module, const json::Value &list) {
  const json::Object &parts = expected(list.getAsObject(), "an op list");
  Builder builder(module, parts.getString("name").value_or(""));
  std::vector<Items> given;
  for (const json::Value &node : expected(parts.getArray("nodes"), "a list")) {
    auto arguments = Argument(builder, given, node).each([](const Argument &each) { return each; });
    try {
      given.push_back(addNode(builder, arguments.front().text(), ArrayRef(arguments).drop_front()));
    } catch (const Error &error) {
      auto place = dyn_cast<FileLineColLoc>(builder.b.getLoc());
      fail((place ? place.getFilename().str() + ": " : "") + error.what());
    }
  }
  for (const json::Value &result : expected(parts.getArray("results"), "a list")) {
    auto pair = Argument(builder, given, result).each([](const Argument &each) { return each; });
    builder.addResult(pair.front().text(), pair.back().value());
  }
  builder.markWeights(parts.getInteger("weights").value_or(0));
  builder.finish();
}

} // namespace sluice::graph
