#include "Ops/OpGraph.h"
#include "Fail.h"
#include "Files/Tensor.h"
#include "Graph/OpList.h"

#include "llvm/ADT/APFloat.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringMap.h"
#include "llvm/Support/Format.h"
#include "llvm/Support/FormatVariadic.h"

#include <mutex>

using namespace llvm;

namespace sluice {
namespace {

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

using Item = OpGraph::Item;

Item::Item(double number)
    : Item(object({{"real", word(formatv("{0}", format("%a", number)).str())}})) {}

Item Item::word(StringRef word) {
  Item item;
  item.text = ("\"" + word + "\"").str();
  return item;
}

Item Item::list(ArrayRef<Item> items) {
  Item item;
  item.text = "[" + join(map_range(items, std::mem_fn(&Item::text)), ",") + "]";
  return item;
}

Item Item::integers(ArrayRef<int64_t> numbers) {
  return list(std::vector<Item>(numbers.begin(), numbers.end()));
}

Item Item::object(Attributes fields) {
  auto entry = [](const auto &field) { return word(field.first).text + ":" + field.second.text; };
  Item item;
  item.text = "{" + join(map_range(fields, entry), ",") + "}";
  return item;
}

Item OpGraph::add(StringRef kind, ArrayRef<Item> arguments) {
  SmallVector<Item, 6> parts{Item::word(kind)};
  append_range(parts, arguments);
  nodes.push_back(Item::list(parts));
  return Item::object({{"node", std::ssize(nodes) - 1}});
}

Item OpGraph::tensor(StringRef name, const DLTensor &tensor, Width width) {
  checkShape(name, tensor.ndim, tensor.shape);
  // Kernels take no negative stride, so such an axis is passed the other way round and read
  // backwards.
  DLTensor &passed = arguments.emplace_back(tensor);
  SmallVector<int64_t> falling;
  for (int64_t axis = 0; tensor.strides && axis < tensor.ndim; ++axis) {
    auto stride = static_cast<uint64_t>(tensor.strides[axis]);
    if (tensor.strides[axis] >= 0)
      continue;
    if (falling.empty())
      passed.strides = storage.emplace_back(tensor.strides, tensor.strides + tensor.ndim).data();
    passed.byte_offset += stride * (tensor.shape[axis] - 1) * (tensor.dtype.bits / 8);
    passed.strides[axis] = static_cast<int64_t>(-stride);
    falling.push_back(axis);
  }
  SmallVector<Item, 4> extents(tensor.ndim);
  if (width == Width::Fixed && tensor.ndim > 1 && falling.empty())
    extents.back() = tensor.shape[tensor.ndim - 1];
  Item item = add("argument", {Item::word(name), Item::word(graphTypeName(tensor.dtype)),
                               Item::list(extents), false});
  for (int64_t axis : falling)
    item = add("reverse", {item, axis});
  return item;
}

Item OpGraph::optional(StringRef name, const OptionalInput &given, Width width) {
  return given ? tensor(name, *given, width) : Item();
}

Item OpGraph::scalar(StringRef name, DLDataType dtype, Number value) {
  std::vector<int64_t> &word = storage.emplace_back(1, bitsOf(value, dtype, name));
  arguments.push_back(sluice_tensor(word.data(), dtype.code, dtype.bits, 0, nullptr));
  return add("scalar_argument", {Item::word(name), Item::word(graphTypeName(dtype))});
}

Item OpGraph::index(StringRef name, int64_t value) {
  arguments.push_back(sluice_tensor(storage.emplace_back(1, value).data(), kDLInt, 64, 0, nullptr));
  return add("scalar_argument", {Item::word(name), Item::word("index")});
}

Item OpGraph::shape(StringRef name, int32_t rank, const int64_t *extents) {
  checkShape(name, rank, extents);
  arguments.push_back(sluice_tensor(storage.emplace_back(1).data(), kDLInt, 64, rank, extents));
  return add("shape_argument", {Item::word(name), int64_t{rank}});
}

OpGraph OpGraph::finish(ArrayRef<StringRef> results) {
  SmallVector<Item, 3> named;
  for (int64_t number = 0; number < std::ssize(results); ++number)
    named.push_back(
        Item::list({Item::word(results[number]),
                    Item::object({{"node", std::ssize(nodes) - 1}, {"result", number}})}));
  Item list = Item::object(
      {{"name", Item::word(op)}, {"nodes", Item::list(nodes)}, {"results", Item::list(named)}});
  source = {.source = graph::opListMark.str() + list.text, .path = op};
  return std::move(*this);
}

OpGraph OpGraph::finishWithOp(ArrayRef<Item> operands, Attributes attributes,
                              ArrayRef<StringRef> results) {
  add("sluice." + op, {Item::list(operands), Item::object(attributes)});
  return finish(results);
}

DLDevice OpGraph::device() const {
  for (const DLTensor &tensor : arguments)
    if (tensor.device.device_type == kDLCUDA || tensor.device.device_type == kDLCUDAManaged)
      return {kDLCUDA, tensor.device.device_id};
  return {kDLCPU, 0};
}

Library OpGraph::compiled() const {
  constexpr size_t maxLibraries = 1024;
  struct Slot {
    std::mutex compiling;
    std::optional<Library> library;
  };
  using Slots = StringMap<std::shared_ptr<Slot>>;
  // Never destroyed, since a call may still run while the process ends.
  static Slots &forCpu = *new Slots, &forGpu = *new Slots;
  static std::mutex finding;
  bool isGpu = device().device_type == kDLCUDA;
  std::unique_lock found(finding);
  // A GPU's kernels stay, since a stream or a captured graph may yet run them.
  if (!isGpu && forCpu.size() >= maxLibraries && !forCpu.contains(source.source))
    forCpu.clear();
  std::shared_ptr<Slot> &kept = (isGpu ? forGpu : forCpu)[source.source];
  if (!kept)
    kept = std::make_shared<Slot>();
  std::shared_ptr<Slot> slot = kept;
  found.unlock();
  std::lock_guard own(slot->compiling);
  if (!slot->library)
    slot->library = compile(source, {.target = isGpu ? "cuda" : "cpu"});
  return *slot->library;
}

} // namespace sluice
