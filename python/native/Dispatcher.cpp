#include "Dispatcher.h"

#include <unordered_set>

namespace sluice::python {
namespace {

/// An amount or a diagonal that changes with every call would fill the table without end.
constexpr size_t maxBindings = 4096;

/// Writes out what a choice of kernel can depend on, but for extents.
class Reader {
public:
  Reader() {
    key.reserve(128);
    tensors.reserve(4);
  }

  void readArgument(nb::handle value) {
    if (!PyTuple_Check(value.ptr()) && !PyList_Check(value.ptr()))
      return readItem(value);
    key += '[';
    for (nb::handle item : value)
      readItem(item);
    key += ']';
  }

  void readText(nb::handle text) {
    Py_ssize_t length = 0;
    const char *characters = PyUnicode_AsUTF8AndSize(text.ptr(), &length);
    if (!characters)
      return giveUpKey();
    append('s', length);
    key.append(characters, length);
  }

  Arena arena;
  std::pmr::string key{&arena};
  Operands tensors{&arena};
  bool hasKey = true, needsFrontEnd = false;

private:
  template <typename Word>
  void append(char tag, Word word) {
    key += tag;
    key.append(reinterpret_cast<const char *>(&word), sizeof(Word));
  }

  void giveUpKey() {
    PyErr_Clear();
    hasKey = false;
  }

  template <typename Word>
  void appendNumber(char tag, Word number) {
    if (number == -1 && PyErr_Occurred())
      giveUpKey();
    append(tag, number);
  }

  void readItem(nb::handle value) {
    PyObject *object = value.ptr();
    if (object == Py_None || PyBool_Check(object))
      return append('o', object);
    if (PyLong_CheckExact(object))
      return appendNumber('i', PyLong_AsLongLong(object));
    if (PyFloat_CheckExact(object))
      return append('f', PyFloat_AsDouble(object));
    if (PyUnicode_CheckExact(object))
      return readText(value);
    if (const Framework *framework = Framework::of(value.type()))
      return readTensorOf(*framework, value);
    // NumPy's scalars.
    if (PyIndex_Check(object))
      return appendNumber('i', PyLong_AsLongLong(object));
    appendNumber('f', PyFloat_AsDouble(object));
  }

  void readTensorOf(const Framework &framework, nb::handle value) {
    needsFrontEnd = needsFrontEnd || framework.needsItsFrontEnd(value);
    if (needsFrontEnd)
      return;
    const DLTensor &tensor = tensors.emplace_back(readTensor(framework, value, nullptr)).tensor();
    append('t', tensor.dtype);
    key += static_cast<char>(tensor.ndim);
    key += static_cast<char>(tensor.device.device_type);
  }
};

/// Never destroyed, since a dispatcher may be as Python ends.
auto &dispatchers = *new std::unordered_set<Dispatcher *>;

} // namespace

Dispatcher::Dispatcher(nb::object specialize) : specialize(std::move(specialize)) {
  dispatchers.insert(this);
}

Dispatcher::~Dispatcher() { dispatchers.erase(this); }

void Dispatcher::forgetAll() {
  for (Dispatcher *each : dispatchers)
    each->bindings.clear();
}

bool Dispatcher::Binding::fits(Operands &tensors) const {
  for (size_t number = 0; number < sources.size(); ++number) {
    const SluiceArgument &argument = kernel.entry->arguments[number];
    if (argument.kind != SLUICE_TENSOR)
      continue;
    const DLTensor &tensor = tensors[sources[number].tensor].tensor();
    for (int32_t axis = 0; axis < std::min(argument.rank, tensor.ndim); ++axis)
      if (argument.shape[axis] != SLUICE_DYNAMIC && argument.shape[axis] != tensor.shape[axis])
        return false;
  }
  return true;
}

Dispatcher::SharedBinding Dispatcher::bind(const nb::tuple &args, const nb::dict &kwargs,
                                           size_t numTensors) const {
  nb::object answer = specialize(args, kwargs), sources = answer[1];
  Binding binding{nb::cast<const Kernel &>(answer[0]), {}};
  for (int32_t number = 0; number < binding.kernel.entry->num_inputs; ++number) {
    const SluiceArgument &argument = binding.kernel.entry->arguments[number];
    nb::object source = sources[number];
    if (argument.kind == SLUICE_TENSOR && nb::cast<size_t>(source) >= numTensors)
      throw Error("the arguments changed during the call");
    binding.sources.push_back(argument.kind == SLUICE_TENSOR
                                  ? Source::ofTensor(nb::cast<size_t>(source))
                                  : Source::ofValue(argument, source));
  }
  return std::make_shared<Binding>(std::move(binding));
}

nb::object Dispatcher::run(const nb::tuple &args, const nb::dict &kwargs) {
  Reader reader;
  nb::handle out = nb::none();
  for (nb::handle value : args)
    reader.readArgument(value);
  for (auto [name, value] : kwargs) {
    if (PyUnicode_CompareWithASCIIString(name.ptr(), "out") == 0) {
      out = value;
      continue;
    }
    reader.key += '=';
    reader.readText(name);
    reader.readArgument(value);
  }
  if (reader.needsFrontEnd)
    return nb::not_implemented();

  // Another thread may clear the table while this one runs without the GIL.
  SharedBinding binding;
  for (auto [next, end] = bindings.equal_range(reader.key); reader.hasKey && next != end; ++next)
    if (next->second->fits(reader.tensors))
      binding = next->second;
  if (!binding) {
    binding = bind(args, kwargs, reader.tensors.size());
    if (bindings.size() >= maxBindings)
      bindings.clear();
    if (reader.hasKey)
      bindings.emplace(reader.key, binding);
  }
  return call(*binding->kernel.entry, binding->sources, reader.tensors, out);
}

} // namespace sluice::python
