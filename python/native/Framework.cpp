#include "Framework.h"
#include "Buffer.h"
#include "NumPy.h"

#include "sluice/error.h"

#include <algorithm>
#include <bit>
#include <unordered_map>

namespace sluice::python {
namespace {

void orRaise(int status) {
  if (status != 0)
    throw nb::python_error();
}

bool isTrue(const nb::object &answer) { return answer.ptr() == Py_True; }

nb::capsule ownerOf(dlpack::Versioned *shared) {
  return {shared, [](void *pointer) noexcept {
            if (auto *tensor = static_cast<dlpack::Versioned *>(pointer); tensor->release)
              tensor->release(tensor);
          }};
}

void readVersioned(Operand &operand, const dlpack::Versioned &shared) {
  if (shared.version.major != dlpack::majorVersion)
    throw Error("it has DLPack version " + std::to_string(shared.version.major));
  operand.isReadOnly = shared.flags & dlpack::readOnlyFlag;
  operand.setTensor(shared.tensor);
}

} // namespace

Operand::Operand(const Framework &framework, nb::handle object)
    : framework(&framework), object(nb::borrow(object)) {}

const DLTensor &Operand::tensor() {
  described.shape = shape;
  described.strides = strides;
  return described;
}

void Operand::setTensor(const DLTensor &tensor) {
  if (tensor.ndim < 0 || tensor.ndim > SLUICE_MAX_RANK)
    throw Error("it has rank " + std::to_string(tensor.ndim) + ", but the limit is " +
                std::to_string(SLUICE_MAX_RANK));
  described = tensor;
  uint64_t dense = 1;
  for (int32_t axis = tensor.ndim - 1; axis >= 0; --axis) {
    shape[axis] = tensor.shape[axis];
    strides[axis] = tensor.strides ? tensor.strides[axis] : static_cast<int64_t>(dense);
    dense *= shape[axis];
  }
}

bool Operand::hasUsableRows(bool isWritten) const {
  if (std::count(shape, shape + described.ndim, 0) > 0)
    return true;
  for (int32_t axis = 0; axis < described.ndim; ++axis)
    if (shape[axis] > 1 && (axis + 1 == described.ndim ? strides[axis] != 1 : strides[axis] < 0))
      return false;
  uintptr_t address = reinterpret_cast<uintptr_t>(described.data) + described.byte_offset;
  bool needsAlignment = isWritten || described.device.device_type != kDLCPU;
  return !isEncoded && (!needsAlignment || address % std::max(described.dtype.bits / 8, 1) == 0);
}

const Framework *Framework::of(nb::handle type) {
  // Types are kept for good, so that no other takes their address.
  static std::unordered_map<PyObject *, const Framework *> known;
  if (auto found = known.find(type.ptr()); found != known.end())
    return found->second;
  nb::object description = nb::module_::import_("sluice._frameworks").attr("describe")(type);
  return known[type.inc_ref().ptr()] = description.is_none() ? nullptr : new Framework(description);
}

Framework::Framework(nb::handle description)
    : description(nb::borrow(description)), isNumPy(isTrue(description.attr("is_numpy"))),
      isOpaque(isTrue(description.attr("is_opaque"))),
      isPatient(isTrue(description.attr("takes_pending_results"))),
      tracksGradient(description.attr("tracks_gradient")),
      isRecording(description.attr("is_recording")), isEncoded(description.attr("is_encoded")),
      lacksMemory(description.attr("lacks_memory")), hasWatcher(description.attr("is_watched")),
      findAllocator(description.attr("find_allocator")),
      findStream(description.attr("current_stream")) {
  if (isNumPy)
    numpy::load();
  if (nb::object table = description.attr("exchange"); nb::isinstance<nb::capsule>(table))
    exchange = static_cast<const dlpack::Exchange *>(nb::borrow<nb::capsule>(table).data());
  while (exchange && exchange->version.major != dlpack::majorVersion)
    exchange = exchange->older;
}

bool Framework::needsItsFrontEnd(nb::handle tensor) const {
  return isOpaque ||
         (!tracksGradient.is_none() && isTrue(tracksGradient(tensor)) && isTrue(isRecording()));
}

bool Framework::isWatched() const { return !hasWatcher.is_none() && isTrue(hasWatcher()); }

void Framework::readCapsule(Operand &operand) const {
  // A capsule that keeps its name releases its tensor itself.
  operand.keeper = description.attr("export")(operand.object);
  PyObject *capsule = operand.keeper.ptr();
  if (const char *name = "dltensor_versioned"; PyCapsule_IsValid(capsule, name))
    return readVersioned(operand,
                         *static_cast<dlpack::Versioned *>(PyCapsule_GetPointer(capsule, name)));
  auto *shared = static_cast<DLManagedTensor *>(PyCapsule_GetPointer(capsule, "dltensor"));
  orRaise(!shared);
  operand.setTensor(shared->dl_tensor);
}

void Framework::read(Operand &operand) const {
  readLayout(operand);
  // A tensor without memory has its offset for an address.
  bool isSuspect = reinterpret_cast<uintptr_t>(operand.tensor().data) >> 36 == 0;
  operand.isEncoded = operand.isEncoded ||
                      (!isEncoded.is_none() && isTrue(isEncoded(operand.object))) ||
                      (isSuspect && !lacksMemory.is_none() && isTrue(lacksMemory(operand.object)));
}

void Framework::readLayout(Operand &operand) const {
  if (isNumPy)
    return numpy::read(operand);
  if (!exchange)
    return readCapsule(operand);
  if (DLTensor borrowed; exchange->borrow) {
    orRaise(exchange->borrow(operand.object.ptr(), &borrowed));
    return operand.setTensor(borrowed);
  }
  dlpack::Versioned *shared = nullptr;
  orRaise(exchange->share(operand.object.ptr(), &shared));
  operand.keeper = ownerOf(shared);
  readVersioned(operand, *shared);
}

Operand Framework::allocateOwn(DLDevice device, DLDataType dtype, std::span<int64_t> shape) const {
  std::array<int, 4> kind = {dtype.code, dtype.bits, device.device_type, device.device_id};
  if (!allocators.contains(kind)) {
    nb::object found = findAllocator(kind[0], kind[1], kind[2], kind[3]);
    allocators.try_emplace(kind, found[0], found[1]);
  }
  auto extents = nb::steal(PyTuple_New(std::ssize(shape)));
  auto strides = nb::steal(PyTuple_New(std::ssize(shape)));
  uint64_t stride = 1;
  for (Py_ssize_t axis = std::ssize(shape); axis-- > 0;) {
    PyTuple_SetItem(extents.ptr(), axis, PyLong_FromLongLong(shape[axis]));
    PyTuple_SetItem(strides.ptr(), axis, PyLong_FromUnsignedLongLong(stride));
    stride *= std::max<int64_t>(shape[axis], 1);
  }
  const auto &[allocate, type] = allocators.at(kind);
  Operand result(*this, allocate(extents, strides, type));
  readLayout(result);
  return result;
}

Operand Framework::allocate(DLDevice device, DLDataType dtype, std::span<int64_t> shape) const {
  if (!findAllocator.is_none())
    return allocateOwn(device, dtype, shape);
  DLTensor tensor = sluice_tensor(nullptr, dtype.code, dtype.bits,
                                  static_cast<int32_t>(shape.size()), shape.data());
  tensor.device = device;
  Operand result(*this, nb::none());
  if (!exchange) {
    result.object = isNumPy ? numpy::allocate(tensor) : allocateBuffer(tensor, isPatient);
    result.setTensor(tensor);
    return result;
  }
  std::string problem;
  dlpack::Versioned *made = nullptr;
  if (exchange->allocate(&tensor, &made, &problem, [](void *text, const char *, const char *why) {
        *static_cast<std::string *>(text) = why;
      }))
    throw Error(problem);
  result.setTensor(made->tensor);
  void *object = nullptr;
  orRaise(exchange->adopt(made, &object));
  result.object = nb::steal(static_cast<PyObject *>(object));
  return result;
}

nb::object Framework::finish(const Operand &result) const {
  bool isItsOwn = exchange || isNumPy || !findAllocator.is_none();
  return isItsOwn ? result.object : description.attr("adopt")(result.object);
}

void *Framework::currentStream(DLDevice device) const {
  void *stream = nullptr;
  if (!findStream.is_none())
    return std::bit_cast<void *>(nb::cast<uintptr_t>(findStream(device.device_id)));
  if (exchange)
    orRaise(exchange->currentStream(device.device_type, device.device_id, &stream));
  return stream;
}

} // namespace sluice::python
