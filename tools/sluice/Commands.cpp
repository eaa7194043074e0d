#include "Commands.h"
#include "Inputs.h"
#include "Outputs.h"
#include "PackWeights.h"
#include "Source.h"

#include "Aot/Package.h"
#include "Compile/Artifact.h"
#include "Compile/Explanation.h"
#include "Fail.h"
#include "Gradient/GradientOpInterface.h"
#include "Run/Timing.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/JSON.h"
#include "llvm/Support/Path.h"

using namespace llvm;

namespace sluice {
namespace {

/// `NAME=DIMS` for each input whose row width is `?`. Other sizes gain little from being fixed.
std::vector<std::string> rowWidthsOf(const EntryInfo &entry, ArrayRef<Tensor> inputs) {
  std::vector<std::string> shapes;
  for (auto [argument, tensor] : zip(entry.arguments, inputs.take_front(entry.numInputs))) {
    size_t rank = argument.shape.size();
    // An incoming gradient takes its width from its result.
    if (argument.kind != SLUICE_TENSOR ||
        StringRef(argument.name).rtrim('_').ends_with(gradientSuffix) || rank < 2 ||
        argument.shape.back() != SLUICE_DYNAMIC || tensor.shape.size() != rank)
      continue;
    std::string shape = argument.name + "=";
    for (size_t axis = 1; axis < rank; ++axis)
      shape += "?x";
    shapes.push_back(shape + std::to_string(tensor.shape.back()));
  }
  return shapes;
}

/// Reads the floats of weights that the entry takes in 8 bits, and packs them.
std::vector<Tensor> bindAndPack(Inputs &flags, EntryInfo entry) {
  // A model's weights follow its inputs. On a GPU they are among those.
  auto arguments = concat<ArgumentInfo>(
      MutableArrayRef(entry.arguments).take_front(entry.numInputs), entry.weights);
  for (ArgumentInfo &argument : arguments)
    argument.name = floatNameOf(argument);
  std::vector<Tensor> inputs = flags.bind(entry);
  WeightPacker packer(entry, nulls());
  for (auto [tensor, argument] : zip_equal(inputs, arguments))
    packer.pack(tensor, argument);
  return inputs;
}

/// The code to run, and its inputs.
struct Job {
  Library library;
  const SluiceEntry &entry;
  EntryInfo signature;
  std::vector<Tensor> inputs;
  /// The paths of all that was read.
  std::vector<std::string> files;
  /// Of each kernel, if they are to be timed.
  std::vector<GroupNote> notes = {};
};

Job prepareJob(const Request &request) {
  CompileOptions options = request.options;
  checkOptions(options);
  Source source = Source::read(request.file, options);
  Inputs flags(request.inputs, source);
  const Graph &file = source.file;
  if (request.timesKernels && (source.isCompiled() || options.target != "cpu"))
    fail("--kernels takes a graph or a model, on the CPU");
  if (source.isCompiled()) {
    if (!options.shapes.empty() || !options.archs.empty() || options.plain || options.vectorBits ||
        !options.schedule.empty() || !options.gradients.empty() ||
        options.badIds != BadIdPolicy::Error || !options.padding.empty() ||
        options.weights != WeightFormat::Float)
      fail(request.file +
           " is compiled already, so --shape, --grad, --bad-ids, --padding, --weights, "
           "--arch, --plain, --vector-bits and --schedule cannot apply");
    Library library = Library::load(request.file);
    StringRef built = library.entry(options.entry).device_type == kDLCUDA ? "cuda" : "cpu";
    if (request.namesTarget && options.target != built)
      fail(request.file + " is compiled for '" + built + "', not '" + options.target + "'");
    EntryInfo signature = EntryInfo::of(library.entry(options.entry));
    if (SmallString<128> beside = sys::path::parent_path(request.file); signature.isModel()) {
      sys::path::append(beside, signature.weightsFile);
      flags.fallBackOn(std::string(beside));
    }
    std::vector<Tensor> inputs = flags.bind(signature);
    return {library, library.entry(options.entry), signature, inputs, flags.files()};
  }
  std::vector<EntryInfo> entries = readEntries(file, options);
  if (!options.gradients.empty())
    llvm::erase_if(entries, [&](const EntryInfo &each) {
      return !StringRef(each.name).ends_with(backwardSuffix);
    });
  if (entries.size() > 1)
    fail("there are several entries; name one with --entry: " +
         join(map_range(entries, std::mem_fn(&EntryInfo::name)), ", "));
  std::vector<Tensor> inputs = options.weights == WeightFormat::Int8
                                   ? bindAndPack(flags, entries.front())
                                   : flags.bind(entries.front());
  append_range(options.shapes, rowWidthsOf(entries.front(), inputs));
  options.entry = entries.front().name;
  Library library = compile(file, options);
  return {library,
          library.entry(options.entry),
          entries.front(),
          inputs,
          flags.files(),
          request.timesKernels ? noteKernels(file, options) : std::vector<GroupNote>()};
}

struct GroupTime {
  std::string ops;
  double seconds = 0;
};

/// The kernels of a group count as one.
std::vector<GroupTime> timeGroups(Invocation &invocation, ArrayRef<GroupNote> notes,
                                  double seconds) {
  std::vector<GroupTime> groups;
  int64_t last = -1;
  for (auto [note, own] : zip_equal(notes, measureKernels(invocation, seconds))) {
    if (std::exchange(last, note.number) != note.number)
      groups.push_back({note.ops});
    groups.back().seconds += own;
  }
  return groups;
}

void printTiming(const SluiceEntry &entry, int threads, const Timing &timing,
                 ArrayRef<GroupTime> groups, bool asJson) {
  StringRef name = entry.name;
  bool isCuda = entry.device_type == kDLCUDA;
  double median = timing.medianSeconds * 1e6, p99 = timing.p99Seconds * 1e6;
  double rate = static_cast<double>(timing.bytesMoved) / timing.medianSeconds / 1e9;
  double share = timing.copySeconds / timing.medianSeconds;
  if (asJson) {
    json::Object fields{{"entry", json::fixUTF8(name)},
                        {"target", isCuda ? "cuda" : "cpu"},
                        {"threads", threads},
                        {"samples", timing.samples},
                        {"median_us", median},
                        {"p99_us", p99},
                        {"bytes", timing.bytesMoved},
                        {"gb_per_s", rate},
                        {"copy_us", timing.copySeconds * 1e6},
                        {"share_of_copy", share}};
    if (!groups.empty())
      fields["kernels"] = json::Array(map_range(groups, [](const GroupTime &each) -> json::Value {
        return json::Object{{"ops", json::fixUTF8(each.ops)}, {"median_us", each.seconds * 1e6}};
      }));
    outs() << json::Value(std::move(fields)) << "\n";
    return;
  }
  outs() << formatv("{0}: median {1:F2} us, p99 {2:F2} us, {3:F1} GB/s, {4:P0} of a bare copy "
                    "({5}, samples: {6})\n",
                    name, median, p99, rate, share,
                    isCuda ? "on the GPU" : "threads: " + std::to_string(threads), timing.samples);
  for (const GroupTime &each : groups)
    outs() << formatv("{0,10:F2} us  {1}\n", each.seconds * 1e6, each.ops);
}

} // namespace

void checkCommand(const Request &request) {
  CompileOptions options = request.options;
  Source source = Source::read(request.file, options);
  outs() << check(source.graph(), options);
}

void runCommand(const Request &request) {
  Job job = prepareJob(request);
  const SluiceEntry &entry = job.entry;
  job.files.push_back(request.file);
  Outputs outputs(request.outputs, entry, job.files);
  Invocation invocation(entry, job.inputs, request.options.threads);
  invocation.start();
  invocation.finish();
  std::vector<NamedTensor> results = invocation.outputs();
  for (auto [result, position] : zip_equal(results, writtenArguments(entry)))
    if (int64_t bits = job.signature.arguments[position].packedBits; bits == 8 || bits == 4)
      result.tensor.packedBits = static_cast<int>(bits);
  outputs.write(results);
  if (invocation.badIds() > 0)
    errs() << "bad ids skipped: " << invocation.badIds() << "\n";
}

void benchCommand(const Request &request) {
  if (!(request.seconds > 0 && request.seconds <= 3600))
    fail(formatv("--seconds must be in (0, 3600], but is {0}", request.seconds));
  Job job = prepareJob(request);
  const SluiceEntry &entry = job.entry;
  int threads = request.options.threads ? request.options.threads : machineThreads();
  Invocation invocation(entry, job.inputs, threads);
  Timing timing = measure(invocation, threads, request.seconds);
  std::vector<GroupTime> groups;
  if (request.timesKernels)
    groups = timeGroups(invocation, job.notes, request.seconds / 2);
  printTiming(entry, threads, timing, groups, request.json);
}

void compileCommand(const Request &request) {
  bool writes = !request.directory.empty();
  if (request.stage.has_value() == (writes || request.explains))
    fail("'compile' takes either -o FOLDER or --emit STAGE; --explain goes with -o, or alone");
  CompileOptions options = request.options;
  Source source = Source::read(request.file, options);
  const Graph &graph = source.graph();
  if (request.explains)
    outs() << explain(graph, options);
  if (writes && source.weights && options.weights == WeightFormat::Int8)
    WeightPacker(readEntries(graph, options).front(), outs()).packAll(source.weights->tensors);
  if (request.stage)
    outs() << emit(graph, *request.stage, options);
  else if (writes)
    for (const std::string &path :
         compileToDirectory(graph, source.weights, request.directory, options))
      outs() << path << "\n";
}

} // namespace sluice
