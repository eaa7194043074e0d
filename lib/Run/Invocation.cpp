#include "Run/Invocation.h"
#include "Arguments.h"
#include "Fail.h"

#include "sluice/device.h"

namespace sluice {

std::vector<size_t> writtenArguments(const SluiceEntry &entry) {
  std::vector<size_t> positions;
  for (int32_t position = 0; position < entry.num_inputs + entry.num_outputs; ++position)
    if (runtime::isWritten(entry, position))
      positions.push_back(position);
  return positions;
}

Invocation::Invocation(const SluiceEntry &entry, std::vector<Tensor> inputs, int threads)
    : entry(entry), tensors(std::move(inputs)) {
  context.num_threads = threads;
  if (const SluiceModelEntry *own = sluice_model_entry(&entry))
    openModel(*own);
  for (auto [position, tensor] : llvm::enumerate(tensors))
    if (entry.arguments[position].is_inout)
      tensor = tensor.copy();
  refreshViews();
  llvm::ArrayRef results(entry.arguments + entry.num_inputs, entry.num_outputs);
  std::vector<std::vector<int64_t>> shapes;
  std::vector<int64_t *> places;
  shapes.reserve(results.size());
  for (const SluiceArgument &result : results)
    places.push_back(shapes.emplace_back(result.rank).data());
  orThrow(entry.output_shapes(&context, arguments.data(), static_cast<int32_t>(arguments.size()),
                              places.data()));
  for (auto [result, shape] : llvm::zip(results, shapes))
    tensors.push_back(Tensor::allocate(result.dtype, shape));
  refreshViews();
  if (entry.device_type == kDLCUDA)
    moveToDevice();
}

void Invocation::openModel(const SluiceModelEntry &own) {
  weights.assign(tensors.begin() + entry.num_inputs, tensors.end());
  tensors.resize(entry.num_inputs);
  auto described = llvm::map_to_vector(weights, std::mem_fn(&Tensor::view));
  auto pointers = llvm::to_vector_of<const DLTensor *>(llvm::make_pointer_range(described));
  SluiceModel *opened = nullptr;
  orThrow(
      own.open_tensors(&context, pointers.data(), static_cast<int32_t>(pointers.size()), &opened));
  model = {opened, own.close};
}

void Invocation::moveToDevice() {
  gpu = std::make_unique<Device>(entry.name);
  for (auto [position, tensor, view] : llvm::enumerate(tensors, views)) {
    if (entry.arguments[position].kind != SLUICE_TENSOR)
      continue;
    bool isInput = std::cmp_less(position, entry.num_inputs);
    view.data =
        std::bit_cast<void *>(isInput ? gpu->upload(tensor) : gpu->allocate(tensor.byteSize()));
    view.device = {kDLCUDA, 0};
  }
}

void Invocation::refreshViews() {
  views.clear();
  arguments.clear();
  for (const Tensor &tensor : tensors)
    views.push_back(tensor.view());
  if (model)
    views.front() = model->argument;
  for (const DLTensor &view : views)
    arguments.push_back(&view);
}

void Invocation::orThrow(SluiceStatus status) const {
  if (status != SLUICE_OK)
    fail(context.message);
}

void Invocation::finish() { orThrow(sluice_context_synchronize(&context)); }

void Invocation::start() {
  orThrow(entry.call(&context, arguments.data(), static_cast<int32_t>(arguments.size())));
}

void Invocation::start(runtime::KernelListener &listener) {
  orThrow(runtime::callWithListener(entry, context, arguments.data(), listener));
}

std::vector<NamedTensor> Invocation::outputs() const {
  std::vector<NamedTensor> named;
  for (size_t position : writtenArguments(entry)) {
    if (gpu)
      gpu->download(reinterpret_cast<Device::Address>(views[position].data), tensors[position]);
    named.push_back({entry.arguments[position].name, tensors[position]});
  }
  return named;
}

size_t Invocation::bytesMoved() {
  size_t bytes = 0;
  orThrow(entry.bytes_moved(&context, arguments.data(), entry.num_inputs, &bytes));
  return bytes;
}

} // namespace sluice
