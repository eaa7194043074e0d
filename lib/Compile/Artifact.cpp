#include "Compile/Artifact.h"
#include "Compile/Session.h"
#include "Fail.h"
#include "Support/Signature.h"

#include "mlir/Target/LLVMIR/Export.h"
#include "llvm/Linker/Linker.h"
#include "llvm/Support/Path.h"

using namespace mlir;

namespace sluice {

static VariantInfo describeVariant(ModuleOp module, const CpuArch &arch) {
  VariantInfo variant{.cpuLevel = arch.target->level,
                      .needsByteDots = arch.hasByteDots,
                      .suffix = ".v" + std::to_string(arch.target->level) +
                                (arch.hasByteDots ? arch.target->byteDots.suffix.str() : "")};
  for (auto function : module.getOps<LLVM::LLVMFuncOp>())
    if (std::optional<FrameLayout> layout = FrameLayout::of(function))
      variant.plans.push_back({function.getName().str(), *layout});
  for (StringRef message :
       module->getAttrOfType<ArrayAttr>(checksAttrName).getAsValueRange<StringAttr>())
    variant.checkMessages.push_back(message.str());
  return variant;
}

static std::vector<EntryInfo> entriesOf(ModuleOp module) {
  std::vector<EntryInfo> entries;
  for (auto function : module.getOps<func::FuncOp>())
    if (!isOpener(function))
      entries.push_back(EntryInfo::of(function, function.getName()));
  return entries;
}

static bool multipliesBytes(ModuleOp module) {
  auto visit = [](MultiplyBlockOp op) {
    return elementTypeOf(op.getLhs()).isInteger() ? WalkResult::interrupt() : WalkResult::advance();
  };
  return module.walk(visit).wasInterrupted();
}

std::vector<EntryInfo> readEntries(const Graph &graph, const CompileOptions &options) {
  return entriesOf(*Session(graph, options).lowerToLinalg());
}

void checkOptions(const CompileOptions &options) {
  if (options.target != "cpu" && options.target != "cuda")
    fail("the target '" + options.target + "' is not available; this build has: cpu, cuda");
  if (options.threads < 0 || options.threads > SLUICE_MAX_THREADS)
    fail("the thread count must be in [0, " + Twine(SLUICE_MAX_THREADS) + "], but is " +
         Twine(options.threads));
  if (!options.gradients.empty() &&
      (!options.padding.empty() || options.weights != WeightFormat::Float))
    fail("padding and int8 weights are for serving, and have no gradient");
  if (options.target == "cuda")
    resolveCudaArchs(options);
  else
    resolveCpuArchs(options);
}

std::string stemOf(const Graph &graph) {
  StringRef stem = llvm::sys::path::stem(graph.path);
  return stem.empty() || stem == "-" ? "graph" : stem.str();
}

std::string weightsFileOf(const Graph &graph) { return stemOf(graph) + ".weights.safetensors"; }

Artifact::Artifact(const Graph &graph, const CompileOptions &options)
    : backend(baseTargetOf(options)),
      module(std::make_unique<llvm::Module>(stemOf(graph), context)),
      defaultThreads(options.threads) {
  checkOptions(options);
  backend.adopt(*module);
  Session session(graph, options);
  OwningOpRef<ModuleOp> linalg = session.lowerToLinalg();
  entryInfos = entriesOf(*linalg);
  for (EntryInfo &entry : entryInfos) {
    entry.weightsFile = weightsFileOf(graph);
    // The other names of such a weight are those of its floats.
    llvm::erase_if(entry.storedKeys, [&](const StoredKeyInfo &other) {
      return other.weight >= 0 && !entry.weights[other.weight].transposedFrom.empty();
    });
  }
  assignSymbols(entryInfos, stemOf(graph), !options.gradients.empty());
  if (options.target == "cuda")
    addCudaVariant(session, *linalg);
  else
    for (const CpuArch &arch : resolveCpuArchs(options, multipliesBytes(*linalg)))
      addCpuVariant(session, *linalg, arch);
  backend.optimize(*module);
}

void Artifact::addCpuVariant(Session &session, ModuleOp linalg, const CpuArch &arch) {
  OwningOpRef<ModuleOp> lowered = linalg.clone();
  PipelineOptions pipeline = session.pipelineOptions();
  pipeline.cpuSchedule = {arch.vectorBits, arch.tuning};
  pipeline.hasByteDots = arch.hasByteDots;
  session.runPipeline(*lowered, [&](OpPassManager &pm) { buildCpuBackendPipeline(pm, pipeline); });
  addHostCode(session, *lowered, arch);
}

void Artifact::addCudaVariant(Session &session, ModuleOp linalg) {
  PipelineOptions pipeline = session.pipelineOptions();
  session.runPipeline(linalg, [&](OpPassManager &pm) { buildCudaBackendPipeline(pm, pipeline); });
  const CudaBackend &cuda = deviceBackend.emplace(resolveCudaArchs(session.options));
  gpu::GPUModuleOp kernels = *linalg.getOps<gpu::GPUModuleOp>().begin();
  device = translate(session, kernels, cuda);
  cuda.optimize(*device);
  kernels.erase();
  const CpuTarget &host = baseTargetOf(session.options);
  addHostCode(session, linalg, {&host, static_cast<int>(host.vectorBits), "generic"});
}

std::unique_ptr<llvm::Module> Artifact::translate(Session &session, Operation *lowered,
                                                  const Backend &target) {
  llvm::Module empty("", context);
  target.adopt(empty);
  lowered->setAttr(LLVM::LLVMDialect::getDataLayoutAttrName(),
                   StringAttr::get(lowered->getContext(), empty.getDataLayoutStr()));
  std::unique_ptr<llvm::Module> code = translateModuleToLLVMIR(
      lowered, context, module->getName(), /*disableVerification=*/!session.options.verifyEach);
  session.orThrow(success(code != nullptr));
  target.adopt(*code);
  return code;
}

void Artifact::addHostCode(Session &session, ModuleOp lowered, const CpuArch &arch) {
  variants.push_back(describeVariant(lowered, arch));
  std::unique_ptr<llvm::Module> code = translate(session, lowered, backend);
  for (llvm::Function &function : *code)
    if (!function.isDeclaration()) {
      function.setName(function.getName().str() + variants.back().suffix);
      buildForArch(function, arch);
    }
  if (llvm::Linker::linkModules(*module, std::move(code)))
    fail("cannot merge the code of several architectures");
}

std::string Artifact::generateObject(bool assemblesPtx) {
  std::vector<DeviceImage> images;
  if (deviceBackend)
    images = deviceBackend->generateImages(*device, assemblesPtx);
  addDescription(*module, entryInfos, variants, images, defaultThreads);
  return backend.generate(*module, llvm::CodeGenFileType::ObjectFile);
}

std::string Artifact::generateLlvmText() {
  if (!device)
    addDescription(*module, entryInfos, variants, {}, defaultThreads);
  std::string text;
  llvm::raw_string_ostream(text) << (device ? *device : *module);
  return text;
}

std::string Artifact::generateAssembly() {
  if (deviceBackend)
    return deviceBackend->generatePtx(*device);
  addDescription(*module, entryInfos, variants, {}, defaultThreads);
  return backend.generate(*module, llvm::CodeGenFileType::AssemblyFile);
}

} // namespace sluice
