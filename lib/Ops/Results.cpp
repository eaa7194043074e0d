// Allocates the results of an op's graph, and calls it.
#include "Cuda/Scopes.h"
#include "Fail.h"
#include "Files/Tensor.h"
#include "Ops/OpGraph.h"

#include "sluice/device.h"

#include "llvm/ADT/STLExtras.h"

using namespace llvm;

namespace sluice {
namespace {

namespace cuda = runtime::cuda;

/// In the context that a call on this device runs in: the current one, or else the primary one.
std::shared_ptr<void> allocateOnDevice(int deviceId, size_t bytes) {
  const cuda::Driver &driver = cuda::driver();
  if (*driver.problem)
    fail(Twine("the call needs a GPU, but ") + driver.problem);
  auto orThrow = [&](cuda::Result result) {
    if (result != 0)
      fail("cannot allocate " + Twine(bytes) + " bytes on the GPU: " + driver.describe(result));
  };
  cuda::Context context = nullptr;
  orThrow(driver.cuCtxGetCurrent(&context));
  std::shared_ptr<void> retained;
  if (cuda::PrimaryContext primary; !context) {
    orThrow(primary.open(deviceId));
    context = primary.context;
    retained.reset(context, [primary](void *) { primary.close(); });
  }
  cuda::ContextScope scope(context);
  cuda::Address address = 0;
  orThrow(driver.cuMemAlloc(&address, std::max<size_t>(bytes, 1)));
  return {std::bit_cast<void *>(address), [context, retained](void *memory) {
            cuda::ContextScope freeing(context);
            cuda::driver().cuMemFree(std::bit_cast<cuda::Address>(memory));
          }};
}

Tensor allocate(DLDevice device, DLDataType dtype, std::vector<int64_t> shape) {
  std::optional<size_t> bytes = checkedByteSize(dtype, shape);
  if (device.device_type == kDLCPU || !bytes)
    return Tensor::allocate(dtype, std::move(shape));
  std::shared_ptr<void> memory = allocateOnDevice(device.device_id, *bytes);
  return {dtype, std::move(shape), static_cast<char *>(memory.get()), memory};
}

/// On the CPU it keeps its workspace from call to call. On a GPU a context serves one device.
struct OwnContext {
  ~OwnContext() { sluice_context_release(&context); }

  SluiceContext context = SLUICE_CONTEXT_INIT;
};

} // namespace

const DLTensor &Results::operator[](size_t number) const & {
  if (number >= size())
    fail("there is no result " + Twine(number) + ", since the call gave " + Twine(size()));
  return tensors[number];
}

Results run(const OpGraph &graph, const Launch &launch) {
  Library library = graph.compiled();
  const SluiceEntry &entry = library.entry();
  DLDevice device = graph.device();
  thread_local OwnContext forCpu;
  OwnContext forGpu;
  SluiceContext *context =
      launch.context ? launch.context : &(device.device_type == kDLCPU ? forCpu : forGpu).context;
  auto orThrow = [&](SluiceStatus status) {
    if (status != SLUICE_OK)
      fail(context->message);
  };

  auto arguments = to_vector_of<const DLTensor *>(make_pointer_range(graph.inputs()));
  auto owned = std::make_shared<std::vector<Tensor>>();
  std::vector<DLTensor> outputs = launch.out;
  if (outputs.empty()) {
    ArrayRef results(entry.arguments + entry.num_inputs, entry.num_outputs);
    SmallVector<std::vector<int64_t>, 3> shapes(results.size());
    SmallVector<int64_t *, 3> places;
    for (auto [result, shape] : zip(results, shapes)) {
      shape.resize(result.rank);
      places.push_back(shape.data());
    }
    orThrow(entry.output_shapes(context, arguments.data(), entry.num_inputs, places.data()));
    for (auto [result, shape] : zip(results, shapes))
      owned->push_back(allocate(device, result.dtype, shape));
    for (const Tensor &tensor : *owned)
      outputs.emplace_back(tensor.view()).device = device;
  } else if (std::ssize(outputs) != entry.num_outputs) {
    fail(Twine(entry.name) + " gives " + Twine(entry.num_outputs) + " results, but 'out' has " +
         Twine(outputs.size()));
  }
  append_range(arguments, make_pointer_range(outputs));
  orThrow(entry.call(context, arguments.data(), static_cast<int32_t>(arguments.size())));
  if (!launch.context)
    orThrow(sluice_context_synchronize(context));
  return {std::move(outputs), std::move(owned)};
}

} // namespace sluice
