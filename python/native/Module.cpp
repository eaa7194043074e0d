// `sluice._native`. `_native.pyi` says what each name does.
#include "Contexts.h"
#include "Dispatcher.h"
#include "Image.h"
#include "Loans.h"
#include "Machine.h"
#include "Processor.h"

#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

using namespace sluice;
using namespace sluice::python;

static nb::tuple tupleOf(const int64_t *shape, int32_t rank) {
  return nb::tuple(nb::cast(std::vector(shape, shape + rank)));
}

static nb::object inspect(nb::handle object, const char *name) {
  const Framework *framework = Framework::of(object.type());
  if (!framework)
    return nb::none();
  Operand operand = readPlainTensor(object, name);
  const DLTensor &tensor = operand.tensor();
  return nb::make_tuple(tensor.dtype.code, tensor.dtype.bits * tensor.dtype.lanes,
                        tupleOf(tensor.shape, tensor.ndim),
                        static_cast<int>(tensor.device.device_type));
}

static std::vector<Kernel> load(const nb::bytes &image, const std::string &name) {
  Library library = loadImage({image.c_str(), image.size()}, name);
  std::vector<Kernel> kernels;
  for (const SluiceEntry *entry : library.entries())
    kernels.push_back({library, entry});
  return kernels;
}

/// Leaves out a model's first argument.
static std::span<const SluiceArgument> inputsOf(const Kernel &kernel) {
  return std::span(kernel.entry->arguments, kernel.entry->num_inputs)
      .subspan(sluice_model_entry(kernel.entry) ? 1 : 0);
}

static nb::list describeArguments(const Kernel &kernel) {
  nb::list all;
  std::span<const SluiceArgument> inputs = inputsOf(kernel);
  for (const SluiceArgument &each :
       std::span(inputs.data(), inputs.size() + kernel.entry->num_outputs))
    all.append(nb::make_tuple(each.name, each.kind, each.dtype.code, each.dtype.bits,
                              tupleOf(each.shape, each.rank), each.is_inout != 0));
  return all;
}

static nb::object weightsFileOf(const Kernel &kernel) {
  const SluiceModelEntry *own = sluice_model_entry(kernel.entry);
  return own ? nb::object(nb::bytes(own->weights_file)) : nb::none();
}

static Kernel openModel(const Kernel &kernel, const nb::bytes &path) {
  const SluiceModelEntry *own = sluice_model_entry(kernel.entry);
  if (!own)
    return kernel;
  SluiceModel *model = nullptr;
  SluiceContext &context = cpuContext();
  const char *text = path.c_str();
  SluiceStatus status = [&] {
    WithoutGil others;
    return own->open(&context, text, &model);
  }();
  orThrow(status, context);
  return {kernel.library, kernel.entry, {model, own->close}};
}

static nb::object callKernel(const Kernel &kernel, const nb::tuple &inputs, nb::handle out) {
  const SluiceEntry &entry = *kernel.entry;
  if (inputs.size() != inputsOf(kernel).size())
    throw Error(std::string(entry.name) + ": expects " + std::to_string(inputsOf(kernel).size()) +
                " inputs, but got " + std::to_string(inputs.size()));
  if (sluice_model_entry(&entry) && !kernel.model)
    throw Error(std::string(entry.name) + ": its weights have not been opened");
  Arena arena;
  Operands tensors(&arena);
  std::pmr::vector<Source> sources(&arena);
  tensors.reserve(inputs.size());
  sources.reserve(entry.num_inputs);
  if (kernel.model)
    sources.push_back({0, {}, kernel.model.get()});
  for (nb::handle input : inputs) {
    const SluiceArgument &argument = entry.arguments[sources.size()];
    bool isTensor = argument.kind == SLUICE_TENSOR;
    sources.push_back(isTensor ? Source::ofTensor(tensors.size())
                               : Source::ofValue(argument, input));
    if (isTensor)
      tensors.push_back(readPlainTensor(input, argument.name));
  }
  return call(entry, sources, tensors, out);
}

static nb::tuple identifyCpu() {
  return nb::make_tuple(runtime::readCpuModel(), runtime::cpuLevel(),
                        runtime::hasByteDots(runtime::cpuLevel()));
}

NB_MODULE(_native, module) {
  // Kernels and dispatchers may live as long as the process.
  nb::set_leak_warnings(false);
  module.attr("__version__") = SLUICE_VERSION;
  nb::exception<Error> error(module, "Error", PyExc_RuntimeError);
  error.attr("__module__") = "sluice";
  error.attr("__doc__") = "Bad input, or a graph that cannot be compiled or run.";

  nb::exception<ShapeError>(module, "ShapeError", error).attr("__module__") = "sluice._native";
  nb::exception<OutOfRangeError>(module, "OutOfRangeError",
                                 nb::make_tuple(error, nb::handle(PyExc_IndexError)))
      .attr("__module__") = "sluice._native";

  nb::class_<Kernel>(module, "Kernel")
      .def_prop_ro("name", [](const Kernel &kernel) { return kernel.entry->name; })
      .def_prop_ro("num_inputs", [](const Kernel &kernel) { return inputsOf(kernel).size(); })
      .def_prop_ro("weights_file", weightsFileOf)
      .def("open", openModel)
      .def_prop_ro("arguments", describeArguments)
      .def("run", callKernel, nb::arg("inputs"), nb::arg("out").none() = nb::none());
  nb::class_<Dispatcher>(module, "Dispatcher")
      .def(nb::init<nb::object>())
      .def_static("forget_all", &Dispatcher::forgetAll)
      .def("run", &Dispatcher::run);

  module.def("load", load);
  module.def("create_memory_file", createMemoryFile);
  module.def("inspect", inspect, nb::arg("value").none(), nb::arg("name"));
  module.def("identify_cpu", identifyCpu);
  module.def("set_thread_count", setThreadCount);
  module.def("thread_count", threadCount);
  module.def("share_threads", shareThreads, nb::arg("library"), nb::arg("count").none());
  module.def("follow_default_stream", followDefaultStream);
  module.def("synchronize", synchronizeAll);
  module.def("take_bad_ids", takeBadIds);
}
