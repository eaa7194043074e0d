#include "Compile/Session.h"
#include "Compile/Parse.h"
#include "Fail.h"
#include "Gradient/GradientOpInterface.h"

#include "mlir/Target/LLVMIR/Dialect/Builtin/BuiltinToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/GPU/GPUToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/LLVMIR/LLVMToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/NVVM/NVVMToLLVMIRTranslation.h"

using namespace mlir;

namespace sluice {
namespace {

DialectRegistry makeRegistry() {
  DialectRegistry registry;
  registerDialects(registry);
  registerBuiltinDialectTranslation(registry);
  registerGPUDialectTranslation(registry);
  registerLLVMDialectTranslation(registry);
  registerNVVMDialectTranslation(registry);
  return registry;
}

/// One line. Upstream's messages may quote a type or an attribute of any size.
std::string summarize(Diagnostic &diagnostic, StringRef path) {
  constexpr size_t maxLength = 400;
  std::string place = path.str(), text = diagnostic.str();
  auto file = diagnostic.getLocation()->findInstanceOf<FileLineColLoc>();
  if (file && file.getLine())
    place =
        llvm::formatv("{0}:{1}:{2}", file.getFilename().strref(), file.getLine(), file.getColumn());
  // A place without a line is a node of a model.
  else if (file && file.getFilename() != path)
    place += ": " + file.getFilename().str();
  StringRef line = StringRef(text).split('\n').first;
  return (place + ": " + line.take_front(maxLength) + (line.size() > maxLength ? "..." : "")).str();
}

/// Hides the other functions, which the entry may still call.
void keepOnlyEntry(ModuleOp module, StringRef name, StringRef path) {
  SmallVector<StringRef> entries;
  for (auto function : module.getOps<func::FuncOp>()) {
    if (function.isPublic())
      entries.push_back(function.getName());
    if (function.getName() != name)
      function.setPrivate();
  }
  if (!llvm::is_contained(entries, name))
    fail(path + " has no entry '" + name + "'; it has: " + llvm::join(entries, ", "));
}

GpuSchedulePassOptions parseSchedule(ArrayRef<std::string> settings) {
  GpuSchedulePassOptions schedule;
  for (StringRef setting : settings) {
    auto [name, number] = setting.split('=');
    int64_t *field = llvm::StringSwitch<int64_t *>(name)
                         .Case("lanes", &schedule.lanes)
                         .Case("vectors", &schedule.vectors)
                         .Case("in-flight", &schedule.inFlight)
                         .Case("registers", &schedule.registers)
                         .Case("block", &schedule.block)
                         .Default(nullptr);
    if (!field || number.getAsInteger(10, *field))
      fail("the schedule takes lanes=N, vectors=N, in-flight=N, registers=N or block=N, but got '" +
           setting + "'");
  }
  return schedule;
}

} // namespace

Session::Session(const Graph &graph, const CompileOptions &options)
    : graph(graph), options(options), context(makeRegistry(), MLIRContext::Threading::DISABLED) {
  context.printOpOnDiagnostic(false);
  context.getDiagEngine().registerHandler([this](Diagnostic &diagnostic) {
    if (diagnostic.getSeverity() == DiagnosticSeverity::Error && firstError.empty())
      firstError = summarize(diagnostic, this->graph.path);
  });
}

void Session::orThrow(LogicalResult result) {
  if (failed(result))
    fail(firstError.empty() ? graph.path + ": the graph could not be compiled" : firstError);
}

PipelineOptions Session::pipelineOptions() const {
  return {.shapes = {options.shapes.begin(), options.shapes.end()},
          .gradients = {options.gradients.begin(), options.gradients.end()},
          .skipBadIds = options.badIds == BadIdPolicy::Skip,
          .plain = options.plain,
          .gpuSchedule = parseSchedule(options.schedule),
          .isForGpu = options.target == "cuda",
          .padding = options.padding,
          .quantizesWeights = options.weights == WeightFormat::Int8};
}

void Session::runPipeline(ModuleOp module, function_ref<void(OpPassManager &)> build) {
  PassManager pm(&context);
  pm.enableVerifier(options.verifyEach);
  build(pm);
  orThrow(pm.run(module));
}

OwningOpRef<ModuleOp> Session::parse() {
  OwningOpRef<ModuleOp> module = parseGraph(graph, context);
  orThrow(success(static_cast<bool>(module)));
  return module;
}

OwningOpRef<ModuleOp> Session::lowerToLinalg(bool withNotes) {
  OwningOpRef<ModuleOp> module = parse();
  StringRef entry = options.entry;
  // A backward function is made from its forward one, which is then dropped.
  auto named = module->lookupSymbol<func::FuncOp>(entry);
  bool isBackward = !options.gradients.empty() && !(named && named.isPublic()) &&
                    entry.consume_back(backwardSuffix);
  if (!options.entry.empty())
    keepOnlyEntry(*module, entry, graph.path);
  PipelineOptions pipeline = pipelineOptions();
  pipeline.explain = withNotes;
  runPipeline(*module, [&](OpPassManager &pm) { buildLinalgPipeline(pm, pipeline); });
  if (isBackward)
    module->lookupSymbol(entry)->erase();
  return module;
}

} // namespace sluice
