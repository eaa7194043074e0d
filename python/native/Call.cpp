#include "Call.h"
#include "Buffer.h"
#include "Contexts.h"
#include "Loans.h"

#include <algorithm>
#include <optional>

namespace sluice::python {
namespace {

/// Below this a call takes a few microseconds, and to win the GIL back may take a thousand times as
/// long.
constexpr size_t minBytesWithoutGil = 32 << 10;

std::string quoted(const char *name) { return name ? "'" + std::string(name) + "'" : "a tensor"; }

/// Turns what a framework raises into an `Error` of one line.
template <typename Action>
auto attempt(const char *verb, const char *name, Action action) {
  std::string reason;
  try {
    return action();
  } catch (const nb::python_error &error) {
    if (!error.matches(PyExc_Exception))
      throw;
    reason = nb::str(error.value()).c_str();
  } catch (const Error &error) {
    reason = error.what();
  }
  throw Error(std::string("cannot ") + verb + " " + quoted(name) + ": " +
              reason.substr(0, reason.find('\n')));
}

bool isWritable(const Operand &operand) {
  return !operand.isReadOnly && !operand.framework->description.attr("assign").is_none();
}

void markWritten(const Operand &operand) {
  operand.framework->description.attr("mark_written")(operand.object);
}

class Caller {
public:
  Caller(const SluiceEntry &entry, Operands &tensors)
      : entry(entry), tensors(tensors), arguments(entry.num_inputs + entry.num_outputs, arena()) {}

  nb::object run(std::span<const Source> sources, nb::handle out) {
    bindInputs(sources);
    std::optional<runtime::cuda::ContextScope> scope;
    if (device.device_type == kDLCUDA) {
      scope.emplace(primaryContext(device.device_id));
      stream = framework->currentStream(device);
      context = &cudaContext(device.device_id, stream);
    } else {
      context = &cpuContext();
    }
    if (!out.is_none())
      readPlaces(out);
    refuseTracers(tensors);
    refuseTracers(places);
    bindOutputs();
    launch();
    collectBadIds(*context);
    for (size_t number = 0; number < sources.size(); ++number)
      if (entry.arguments[number].is_inout)
        markWritten(tensors[sources[number].tensor]);
    return finish();
  }

private:
  std::pmr::memory_resource *arena() const { return tensors.get_allocator().resource(); }

  void orThrow(SluiceStatus status) const { python::orThrow(status, *context); }

  void bindInputs(std::span<const Source> sources) {
    device = {static_cast<DLDeviceType>(entry.device_type), 0};
    for (size_t number = 0; number < sources.size(); ++number) {
      const SluiceArgument &argument = entry.arguments[number];
      const Source &source = sources[number];
      if (argument.kind == SLUICE_TENSOR) {
        arguments[number] = &bindTensor(tensors[source.tensor], argument);
        continue;
      }
      if (source.model) {
        arguments[number] = &source.model->argument;
        continue;
      }
      values.reserve(sources.size());
      auto rank = static_cast<int32_t>(argument.kind == SLUICE_SHAPE ? source.words.size() : 0);
      arguments[number] =
          &values.emplace_back(sluice_tensor(source.words.data(), argument.dtype.code,
                                             argument.dtype.bits, rank, source.words.data()));
    }
    if (!framework)
      framework = Framework::of(device.device_type == kDLCPU
                                    ? nb::module_::import_("numpy").attr("ndarray")
                                    : nb::module_::import_("sluice._frameworks").attr("Plain"));
  }

  const DLTensor &bindTensor(Operand &operand, const SluiceArgument &argument) {
    const char *name = argument.name;
    if (argument.is_inout && (!isWritable(operand) || !operand.hasUsableRows(/*isWritten=*/true)))
      throw Error(std::string(entry.name) + ": " + quoted(name) +
                  " is updated in place, so it must " +
                  (isWritable(operand) ? "have contiguous, aligned rows" : "be writable"));
    // The first tensor gives the results their kind and their device.
    if (DLDevice own = operand.tensor().device;
        !framework && (device.device_type == kDLCPU || own.device_type != kDLCPU)) {
      framework = operand.framework;
      device.device_id = device.device_type == kDLCPU ? 0 : own.device_id;
    }
    if (!operand.hasUsableRows(/*isWritten=*/false)) {
      nb::object copy = attempt("copy", name, [&] {
        return operand.framework->description.attr("copy")(operand.object);
      });
      operand = readPlainTensor(copy, name);
    }
    return operand.tensor();
  }

  /// A tracer sees no kernel, and would record the result as a constant.
  void refuseTracers(const Operands &operands) const {
    const Framework *unwatched = nullptr;
    for (const Operand &operand : operands) {
      if (operand.framework == unwatched || !operand.framework->isWatched())
        unwatched = operand.framework;
      else
        attempt("run", entry.name,
                [&] { operand.framework->description.attr("check_watched")(operand.object); });
    }
  }

  void readPlaces(nb::handle out) {
    bool isSeveral = nb::isinstance<nb::tuple>(out) || nb::isinstance<nb::list>(out);
    nb::tuple given = isSeveral ? nb::tuple(out) : nb::make_tuple(out);
    if (std::ssize(given) != entry.num_outputs)
      throw Error(std::string(entry.name) + ": gives " + std::to_string(entry.num_outputs) +
                  " results, but 'out' has " + std::to_string(given.size()));
    for (nb::handle place : given) {
      const Operand &operand = places.emplace_back(readPlainTensor(place, "out"));
      if (!isWritable(operand))
        throw Error(std::string(entry.name) + ": 'out' is read-only");
    }
  }

  void bindOutputs() {
    std::pmr::vector<int64_t> extents(size_t(entry.num_outputs) * SLUICE_MAX_RANK, arena());
    std::pmr::vector<int64_t *> shapes(entry.num_outputs, arena());
    for (size_t number = 0; number < shapes.size(); ++number)
      shapes[number] = &extents[number * SLUICE_MAX_RANK];
    orThrow(entry.output_shapes(context, arguments.data(), entry.num_inputs, shapes.data()));
    results.reserve(shapes.size());
    for (size_t number = 0; number < shapes.size(); ++number) {
      const SluiceArgument &result = entry.arguments[entry.num_inputs + number];
      auto allocate = [&](const Framework &kind, DLDataType dtype, int64_t *shape, size_t rank) {
        return attempt("allocate", result.name,
                       [&] { return kind.allocate(device, dtype, {shape, rank}); });
      };
      if (places.empty())
        results.push_back(allocate(*framework, result.dtype, shapes[number], result.rank));
      else if (Operand &place = places[number]; place.hasUsableRows(/*isWritten=*/true))
        results.push_back(place);
      else // The call checks this stand-in's type and shape as it would the place's.
        results.push_back(allocate(*place.framework, place.tensor().dtype, place.tensor().shape,
                                   place.tensor().ndim));
      arguments[entry.num_inputs + number] = &results.back().tensor();
    }
  }

  bool isLong() const {
    if (sluice_model_entry(&entry))
      return true;
    size_t bytes = 0;
    for (const DLTensor *argument : arguments)
      bytes += byteSize(*argument);
    // A table may be large, and the call still read little of it.
    if (bytes >= minBytesWithoutGil)
      orThrow(entry.bytes_moved(context, arguments.data(), entry.num_inputs, &bytes));
    return bytes >= minBytesWithoutGil;
  }

  SluiceStatus start() const {
    return entry.call(context, arguments.data(), static_cast<int32_t>(arguments.size()));
  }

  void launch() {
    if (device.device_type == kDLCUDA)
      return launchOnGpu();
    std::optional<WithoutGil> others;
    if (isLong())
      others.emplace();
    orThrow(start());
  }

  /// A framework's allocator keeps freed memory for the same stream, or for a graph that is
  /// captured.
  std::optional<Operand> borrowWorkspace() const {
    size_t bytes = 0;
    if (framework->hasStreams())
      orThrow(entry.workspace_size(context, arguments.data(), entry.num_inputs, &bytes));
    if (auto size = static_cast<int64_t>(bytes))
      return attempt("allocate", "workspace",
                     [&] { return framework->allocate(device, {kDLUInt, 8, 1}, {&size, 1}); });
    return std::nullopt;
  }

  void launchOnGpu() {
    releaseFinishedLoans();
    std::optional<Operand> workspace = borrowWorkspace();
    // Another thread may have used the context while Python ran.
    context = &cudaContext(device.device_id, stream);
    if (workspace) {
      const DLTensor &memory = workspace->tensor();
      context->workspace = static_cast<char *>(memory.data) + memory.byte_offset;
      context->workspace_size = memory.shape[0];
    }
    SluiceStatus status = start();
    context->workspace = nullptr;
    orThrow(status);

    nb::list borrowed;
    bool mustWait = false;
    for (const Operands *operands : {&tensors, &results})
      for (const Operand &operand : *operands)
        if (!operand.framework->hasStreams()) {
          mustWait |= !operand.framework->takesPendingResults() || stream;
          borrowed.append(
              nb::make_tuple(operand.object, operand.keeper ? operand.keeper : nb::none()));
        }
    if (mustWait)
      synchronize(device.device_id, *context);
    else if (!borrowed.empty())
      keepWhileRunning(borrowed);
  }

  nb::object finishResult(size_t number) {
    const Operand &result = results[number];
    if (places.empty())
      return result.framework->finish(result);
    const Operand &place = places[number];
    if (result.object.is(place.object))
      markWritten(place);
    else
      attempt("write", "out", [&] {
        place.framework->description.attr("assign")(place.object, result.framework->finish(result));
      });
    return place.object;
  }

  nb::object finish() {
    if (results.size() <= 1)
      return results.empty() ? nb::none() : finishResult(0);
    nb::list all;
    for (size_t number = 0; number < results.size(); ++number)
      all.append(finishResult(number));
    return nb::tuple(all);
  }

  const SluiceEntry &entry;
  Operands &tensors;
  std::pmr::vector<const DLTensor *> arguments;
  /// What stands for the scalars and shapes.
  std::pmr::vector<DLTensor> values{arena()};
  Operands places{arena()}, results{arena()};
  const Framework *framework = nullptr;
  DLDevice device = {};
  void *stream = nullptr;
  SluiceContext *context = nullptr;
};

} // namespace

Source Source::ofValue(const SluiceArgument &argument, nb::handle value) {
  Source source{};
  if (argument.kind == SLUICE_SCALAR)
    source.words.push_back(std::bit_cast<int64_t>(nb::cast<uint64_t>(value)));
  else
    for (nb::handle extent : value)
      source.words.push_back(nb::cast<int64_t>(extent));
  return source;
}

Operand readTensor(const Framework &framework, nb::handle object, const char *name) {
  Operand operand(framework, object);
  attempt("read", name, [&] { framework.read(operand); });
  return operand;
}

Operand readPlainTensor(nb::handle object, const char *name) {
  const Framework *framework = Framework::of(object.type());
  if (!framework)
    throw Error(quoted(name) + " must be a tensor, but has type " + nb::inst_name(object).c_str());
  if (framework->needsItsFrontEnd(object))
    throw Error(quoted(name) + " " + nb::str(framework->description.attr("refusal")).c_str());
  return readTensor(*framework, object, name);
}

nb::object call(const SluiceEntry &entry, std::span<const Source> sources, Operands &tensors,
                nb::handle out) {
  return Caller(entry, tensors).run(sources, out);
}

} // namespace sluice::python
