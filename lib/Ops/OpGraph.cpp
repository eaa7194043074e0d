#include "Ops/OpGraph.h"
#include "Fail.h"
#include "Files/Tensor.h"

#include "llvm/ADT/APFloat.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringMap.h"
#include "llvm/Support/Format.h"
#include "llvm/Support/FormatVariadic.h"

#include <mutex>

using namespace llvm;

namespace sluice {
namespace {

std::string openAxes(int64_t rank) {
  std::string text;
  while (rank-- > 0)
    text += "?x";
  return text;
}

void checkShape(StringRef name, int32_t rank, const int64_t *shape) {
  if (rank < 0 || rank > SLUICE_MAX_RANK)
    fail(formatv("'{0}' has rank {1}, which is not in [0, {2}]", name, rank, SLUICE_MAX_RANK));
  if (rank > 0 && !shape)
    fail("the shape of '" + name + "' is a null pointer");
  for (int64_t extent : ArrayRef(shape, rank))
    if (extent < 0)
      fail(formatv("'{0}' has the negative extent {1}", name, extent));
}

uint64_t bitsOf(Number number, DLDataType dtype, StringRef name) {
  double real = std::visit([](auto value) { return static_cast<double>(value); }, number.value);
  if (dtype.code == SLUICE_DL_BOOL)
    return real != 0;
  // Quadruple precision holds every double and every 64-bit integer.
  APFloat exact(real);
  bool isInexact = false;
  exact.convert(APFloat::IEEEquad(), APFloat::rmNearestTiesToEven, &isInexact);
  if (const auto *integer = std::get_if<int64_t>(&number.value))
    exact.convertFromAPInt(APInt(64, *integer), /*IsSigned=*/true, APFloat::rmTowardZero);
  if (const auto *large = std::get_if<uint64_t>(&number.value))
    exact.convertFromAPInt(APInt(64, *large), /*IsSigned=*/false, APFloat::rmTowardZero);
  std::optional<uint64_t> bits = bitsInType(exact, dtype);
  if (!bits)
    fail(formatv("'{0}' is {1}, which does not fit in {2}", name, format("%g", real),
                 typeName(dtype)));
  return *bits;
}

} // namespace

StringRef OpGraph::typeText(DLDataType dtype) {
  return dtype.code == SLUICE_DL_BOOL ? "i1" : typeName(dtype);
}

OpGraph &OpGraph::text(StringRef words) {
  body += (" " + words).str();
  return *this;
}

void OpGraph::addArgument(StringRef name, StringRef type, const DLTensor &tensor) {
  parameters.push_back(("%" + name + ": " + type).str());
  arguments.push_back(tensor);
}

/// Kernels take no negative stride, so such an axis is passed the other way round and read
/// backwards.
DLTensor OpGraph::withRisingStrides(StringRef name, StringRef type, DLTensor tensor) {
  std::vector<int64_t> &strides =
      storage.emplace_back(tensor.strides, tensor.strides + tensor.ndim);
  SmallVector<std::string> offsets, sizes, steps;
  for (auto [axis, stride] : enumerate(strides)) {
    std::string own = formatv("%{0}.{1}", name, axis);
    preamble += formatv("{0}.axis = arith.constant {1} : index\n"
                        "{0}.size = tensor.dim %{2}.stored, {0}.axis : {3}\n"
                        "{0}.last = affine.apply affine_map<(n) -> (n - 1)>({0}.size)\n",
                        own, axis, name, type);
    bool falls = stride < 0;
    offsets.push_back(falls ? own + ".last" : "0");
    sizes.push_back(own + ".size");
    steps.emplace_back(falls ? "-1" : "1");
    if (!falls)
      continue;
    tensor.byte_offset +=
        static_cast<uint64_t>(stride) * (tensor.shape[axis] - 1) * (tensor.dtype.bits / 8);
    stride = static_cast<int64_t>(-static_cast<uint64_t>(stride));
  }
  preamble += formatv("%{0} = tensor.extract_slice %{0}.stored[{1}] [{2}] [{3}] : {4} to {4}\n",
                      name, join(offsets, ", "), join(sizes, ", "), join(steps, ", "), type);
  tensor.strides = strides.data();
  return tensor;
}

OpGraph &OpGraph::tensor(StringRef name, const DLTensor &tensor, Width width) {
  checkShape(name, tensor.ndim, tensor.shape);
  bool runsBackwards = tensor.strides && any_of(ArrayRef(tensor.strides, tensor.ndim),
                                                [](int64_t stride) { return stride < 0; });
  std::string axes = openAxes(tensor.ndim);
  if (width == Width::Fixed && tensor.ndim > 1 && !runsBackwards)
    axes.replace(axes.size() - 2, 1, std::to_string(tensor.shape[tensor.ndim - 1]));
  std::string type = ("tensor<" + axes + typeText(tensor.dtype) + ">").str();
  if (runsBackwards)
    addArgument((name + ".stored").str(), type, withRisingStrides(name, type, tensor));
  else
    addArgument(name, type, tensor);
  operandTypes.push_back(type);
  return text(("%" + name).str());
}

OpGraph &OpGraph::named(StringRef keyword, const OptionalInput &given, Width width) {
  return given ? text(keyword).tensor(keyword, *given, width) : *this;
}

OpGraph &OpGraph::scalar(StringRef name, DLDataType dtype, Number value) {
  std::vector<int64_t> &word = storage.emplace_back(1, bitsOf(value, dtype, name));
  addArgument(name, typeText(dtype),
              sluice_tensor(word.data(), dtype.code, dtype.bits, 0, nullptr));
  operandTypes.emplace_back(typeText(dtype));
  return text(("%" + name).str());
}

OpGraph &OpGraph::index(StringRef name, int64_t value) {
  addArgument(name, "index",
              sluice_tensor(storage.emplace_back(1, value).data(), kDLInt, 64, 0, nullptr));
  return text(("%" + name).str());
}

OpGraph &OpGraph::shape(StringRef name, int32_t rank, const int64_t *extents) {
  checkShape(name, rank, extents);
  SmallVector<std::string> axes, levels;
  for (int32_t axis = 0; axis < rank; ++axis) {
    axes.push_back("d" + std::to_string(axis));
    levels.push_back(axes.back() + " : compressed");
  }
  std::string encoding = formatv(", #sparse_tensor.encoding<{{map = ({0}) -> ({1})}>",
                                 join(axes, ", "), join(levels, ", "));
  // No encoding has rank 0, so that takes an element of its own.
  operandTypes.push_back("tensor<" + openAxes(rank) + "i64" + (rank > 0 ? encoding : "") + ">");
  addArgument(name, operandTypes.back(),
              sluice_tensor(storage.emplace_back(1).data(), kDLInt, 64, rank, extents));
  return text(("%" + name).str());
}

OpGraph &OpGraph::attribute(StringRef name, StringRef value) {
  attributes.push_back((name + " = " + value).str());
  return *this;
}

OpGraph &OpGraph::flag(StringRef name, bool isSet) {
  return isSet ? attribute(name, "unit") : *this;
}

OpGraph &OpGraph::integer(StringRef name, std::optional<int64_t> value) {
  return value ? attribute(name, std::to_string(*value)) : *this;
}

OpGraph &OpGraph::real(StringRef name, std::optional<double> value) {
  return value ? attribute(name, "0x" + utohexstr(std::bit_cast<uint64_t>(*value)) + " : f64")
               : *this;
}

OpGraph &OpGraph::result(StringRef name, DLDataType dtype, std::optional<int64_t> rank,
                         bool isReturned) {
  std::string type = typeText(dtype).str();
  if (rank)
    type = "tensor<" + openAxes(std::min<int64_t>(*rank, SLUICE_MAX_RANK + 1)) + type + ">";
  results.push_back({("%" + name).str(), type, isReturned});
  return *this;
}

OpGraph OpGraph::finish(Types types) {
  if (types == Types::OfInput)
    results.front().type = operandTypes.front();
  auto list = [&](std::string Result::*field, bool all) {
    auto chosen =
        make_filter_range(results, [&](const Result &each) { return all || each.isReturned; });
    return join(map_range(chosen, std::mem_fn(field)), ", ");
  };
  std::string ending =
      types == Types::OfInput         ? operandTypes.front()
      : types == Types::InputToResult ? operandTypes.front() + " -> " + results.front().type
      : types == Types::OfOperands
          ? join(operandTypes, ", ")
          : "(" + join(operandTypes, ", ") + ") -> (" + list(&Result::type, true) + ")";
  source = {
      .source = formatv(
          "func.func @{0}({1}) -> ({2}) {{\n{3}{4} = sluice.{0}{5} {{{6}} : {7} loc(unknown)\n"
          "return {8} : {2}\n}\n",
          op, join(parameters, ", "), list(&Result::type, false), preamble,
          list(&Result::name, true), body, join(attributes, ", "), ending,
          list(&Result::name, false)),
      .path = op};
  return std::move(*this);
}

DLDevice OpGraph::device() const {
  for (const DLTensor &tensor : arguments)
    if (tensor.device.device_type == kDLCUDA || tensor.device.device_type == kDLCUDAManaged)
      return {kDLCUDA, tensor.device.device_id};
  return {kDLCPU, 0};
}

const SluiceEntry &OpGraph::compiled() const {
  struct Slot {
    std::mutex compiling;
    std::optional<Library> library;
  };
  // Never destroyed, since a call may still run while the process ends.
  static auto &slots = *new StringMap<Slot>;
  static std::mutex finding;
  std::string target = device().device_type == kDLCUDA ? "cuda" : "cpu";
  std::unique_lock found(finding);
  Slot &slot = slots[target + source.source];
  found.unlock();
  std::lock_guard own(slot.compiling);
  try {
    if (!slot.library)
      slot.library = compile(source, {.target = target});
  } catch (const Error &error) {
    // The caller never saw the text, and so cannot count its operands.
    auto [before, rest] = StringRef(error.what()).split("operand #");
    size_t number = 0;
    if (rest.consumeInteger(10, number) || number >= parameters.size())
      throw;
    fail(before + "'" + StringRef(parameters[number]).drop_front().split(':').first + "'" + rest);
  }
  return slot.library->entry();
}

} // namespace sluice
