#include "Onnx/Model.h"
#include "Fail.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Path.h"

using namespace llvm;

namespace sluice::importer {
namespace {

constexpr int maxNodes = 100'000;

/// Older exporters list every weight as an input.
constexpr int64_t firstVersionWithDefaults = 4;

StringRef externalField(const TensorProto &tensor, StringRef key) {
  for (const onnx::StringStringEntryProto &entry : tensor.external_data())
    if (entry.key() == key)
      return entry.value();
  return "";
}

/// Without `raw_data`, elements are listed in a wider type, floats of 16 bits as their bits.
template <typename List>
Tensor fromList(const List &list, DLDataType dtype, std::vector<int64_t> shape) {
  size_t width = dtype.bits / 8;
  if (checkedByteSize(dtype, shape) != list.size() * width)
    fail("its shape is " + shapeText(shape) + ", but it has " + Twine(list.size()) + " elements");
  Tensor tensor = Tensor::allocate(dtype, std::move(shape));
  for (char *place = tensor.data; auto element : list)
    place = std::copy_n(reinterpret_cast<const char *>(&element), width, place);
  return tensor;
}

} // namespace

std::string quoted(StringRef name) {
  constexpr size_t maxLength = 100;
  std::string text = name.take_front(maxLength).str();
  std::ranges::replace_if(text, [](unsigned char c) { return c < ' ' || c == 0x7F; }, '?');
  return "'" + (json::isUTF8(text) ? text : json::fixUTF8(text)) +
         (name.size() > maxLength ? "...'" : "'");
}

DLDataType dtypeOf(int onnxType) {
  for (const ElementType &type : elementTypes)
    if (type.onnx == onnxType)
      return type.dtype;
  fail("the type " +
       (TensorProto::DataType_IsValid(onnxType) ? TensorProto::DataType_Name(onnxType)
                                                : std::to_string(onnxType)) +
       " is not supported");
}

bool isStandard(const NodeProto &node) {
  return node.domain().empty() || node.domain() == "ai.onnx";
}

std::vector<StringRef> namesReadBy(const NodeProto &node) {
  std::vector<StringRef> names(node.input().begin(), node.input().end());
  for (const AttributeProto &attribute : node.attribute()) {
    for (const NodeProto &inner : attribute.g().node())
      append_range(names, namesReadBy(inner));
    for (const onnx::ValueInfoProto &output : attribute.g().output())
      names.emplace_back(output.name());
  }
  return names;
}

Model::Model(const MappedFile &file) : path(file.name()) {
  StringRef bytes = file.bytes();
  if (bytes.starts_with("version https://git-lfs"))
    file.reject("it is only a Git LFS pointer; run 'git lfs pull'");
  if (bytes.size() > INT_MAX)
    file.reject("an ONNX file holds at most 2 GB; save its weights as external data");
  if (!proto->ParseFromArray(bytes.data(), static_cast<int>(bytes.size())) || !proto->has_graph() ||
      proto->opset_import().empty())
    file.reject(bytes.empty() ? "the file is empty" : "it is no ONNX model, or is cut short");
  if (graph().node_size() > maxNodes)
    file.reject("it has " + Twine(graph().node_size()) + " nodes, but the limit is " +
                Twine(maxNodes));
  for (const onnx::OperatorSetIdProto &each : proto->opset_import())
    if (each.domain().empty() || each.domain() == "ai.onnx")
      opset = each.version();
  for (const TensorProto &tensor : graph().initializer())
    initializers[tensor.name()] = &tensor;
  for (const onnx::ValueInfoProto &input : graph().input())
    if (initializers.contains(input.name()) && proto->ir_version() >= firstVersionWithDefaults)
      defaults.insert(input.name());
  for (const NodeProto &node : graph().node())
    for (const std::string &output : node.output())
      if (!output.empty() && !producers.try_emplace(output, &node).second)
        file.reject("two nodes give " + quoted(output));
}

bool Model::hasTensor(StringRef name) const {
  return producers.contains(name) || initializers.contains(name) ||
         any_of(graph().input(), [&](const auto &input) { return input.name() == name; });
}

std::vector<const NodeProto *> Model::nodesBetween(ArrayRef<std::string> inputs,
                                                   ArrayRef<std::string> outputs,
                                                   StringSet<> &needed) const {
  needed.insert_range(outputs);
  std::vector<const NodeProto *> nodes;
  for (const NodeProto &node : reverse(graph().node()))
    if (any_of(node.output(), [&](const std::string &name) {
          return !name.empty() && needed.contains(name) && !is_contained(inputs, name);
        })) {
      nodes.push_back(&node);
      needed.insert_range(namesReadBy(node));
    }
  std::ranges::reverse(nodes);
  return nodes;
}

std::string Model::pathOf(StringRef location) const {
  SmallString<128> joined = sys::path::parent_path(path);
  sys::path::append(joined, location);
  return joined.str().str();
}

std::vector<std::string> Model::files() const {
  StringSet<> locations;
  for (const TensorProto &tensor : graph().initializer())
    locations.insert(externalField(tensor, "location"));
  for (const NodeProto &node : graph().node())
    for (const AttributeProto &attribute : node.attribute())
      locations.insert(externalField(attribute.t(), "location"));
  locations.erase("");
  std::vector<std::string> paths{path};
  for (StringRef location : locations.keys())
    paths.push_back(pathOf(location));
  return paths;
}

Tensor Model::readExternal(const TensorProto &tensor, DLDataType dtype,
                           std::vector<int64_t> shape) {
  // A model from a stranger must not get any file of the user's copied into its weights.
  StringRef location = externalField(tensor, "location");
  if (location.empty() || location.contains('\0') || sys::path::is_absolute(location) ||
      is_contained(split(location, '/'), ".."))
    fail("its data must be in the model's folder, but is at " + quoted(location));
  if (path == "-")
    fail("its data is in a file that was not loaded");
  if (!externalFiles.contains(location))
    externalFiles.try_emplace(location, MappedFile(pathOf(location)));
  const MappedFile &file = externalFiles.at(location);
  uint64_t offset = 0, length = checkedByteSize(dtype, shape).value_or(0);
  for (auto [key, number] : {std::pair{"offset", &offset}, {"length", &length}})
    if (StringRef text = externalField(tensor, key);
        !text.empty() && text.getAsInteger(10, *number))
      fail("its " + Twine(key) + " is " + quoted(text));
  return file.tensorAt(file.bytes().substr(offset, length), dtype, std::move(shape));
}

Tensor Model::read(const TensorProto &tensor) {
  try {
    DLDataType dtype = dtypeOf(tensor.data_type());
    std::vector<int64_t> shape(tensor.dims().begin(), tensor.dims().end());
    if (tensor.data_location() == TensorProto::EXTERNAL)
      return readExternal(tensor, dtype, shape);
    if (tensor.has_raw_data())
      return MappedFile(path, tensor.raw_data(), proto).tensorAt(tensor.raw_data(), dtype, shape);
    switch (tensor.data_type()) {
    case TensorProto::FLOAT:
      return fromList(tensor.float_data(), dtype, shape);
    case TensorProto::DOUBLE:
      return fromList(tensor.double_data(), dtype, shape);
    case TensorProto::INT64:
      return fromList(tensor.int64_data(), dtype, shape);
    case TensorProto::UINT32:
    case TensorProto::UINT64:
      return fromList(tensor.uint64_data(), dtype, shape);
    default:
      return fromList(tensor.int32_data(), dtype, shape);
    }
  } catch (const Error &error) {
    fail("cannot read " + (tensor.name().empty() ? "a tensor" : quoted(tensor.name())) + ": " +
         error.what());
  }
}

} // namespace sluice::importer
