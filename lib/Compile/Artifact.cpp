#include "Compile/Artifact.h"
#include "Compile/Description.h"
#include "Compile/Session.h"
#include "Fail.h"

#include "mlir/Target/LLVMIR/Export.h"
#include "llvm/Linker/Linker.h"
#include "llvm/Support/Path.h"

using namespace mlir;

namespace sluice {

static VariantInfo describeVariant(ModuleOp module, const CpuArch &arch) {
  VariantInfo variant{arch.level, ".v" + std::to_string(arch.level), {}, {}};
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
    entries.push_back(EntryInfo::of(function, function.getName()));
  return entries;
}

std::vector<EntryInfo> readEntries(const Graph &graph, const CompileOptions &options) {
  return entriesOf(*Session(graph, options).lowerToLinalg());
}

void checkOptions(const CompileOptions &options) {
  if (options.target != "cpu")
    fail("the target '" + options.target + "' is not available; this build has: cpu");
  if (options.threads < 0 || options.threads > SLUICE_MAX_THREADS)
    fail("the thread count must be in [0, " + Twine(SLUICE_MAX_THREADS) + "], but is " +
         Twine(options.threads));
  resolveCpuArchs(options);
}

std::string stemOf(const Graph &graph) {
  StringRef stem = llvm::sys::path::stem(graph.path);
  return stem.empty() || stem == "-" ? "graph" : stem.str();
}

Artifact::Artifact(const Graph &graph, const CompileOptions &options)
    : module(std::make_unique<llvm::Module>(stemOf(graph), context)) {
  checkOptions(options);
  backend.adopt(*module);
  Session session(graph, options);
  OwningOpRef<ModuleOp> linalg = session.lowerToLinalg();
  entryInfos = entriesOf(*linalg);
  assignSymbols(entryInfos, stemOf(graph));

  std::vector<VariantInfo> variants;
  for (const CpuArch &arch : resolveCpuArchs(options)) {
    OwningOpRef<ModuleOp> lowered = linalg->clone();
    PipelineOptions pipeline = session.pipelineOptions();
    pipeline.vectorBits = arch.vectorBits;
    session.runPipeline(*lowered,
                        [&](OpPassManager &pm) { buildCpuBackendPipeline(pm, pipeline); });
    variants.push_back(describeVariant(*lowered, arch));

    lowered->getOperation()->setAttr(
        LLVM::LLVMDialect::getDataLayoutAttrName(),
        StringAttr::get(lowered->getContext(), module->getDataLayoutStr()));
    std::unique_ptr<llvm::Module> code = translateModuleToLLVMIR(
        *lowered, context, stemOf(graph), /*disableVerification=*/!options.verifyEach);
    session.orThrow(success(code != nullptr));
    backend.adopt(*code);
    for (llvm::Function &function : *code)
      if (!function.isDeclaration()) {
        function.setName(function.getName().str() + variants.back().suffix);
        buildForArch(function, arch);
      }
    if (llvm::Linker::linkModules(*module, std::move(code)))
      fail("cannot merge the code of several architectures");
  }
  backend.optimize(*module);
  addDescription(*module, entryInfos, variants, options.threads);
}

} // namespace sluice
