#include "Compile/Backend.h"
#include "Fail.h"

#include "llvm/ADT/ScopeExit.h"
#include "llvm/IR/LegacyPassManager.h"
#include "llvm/IR/OptBisect.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Passes/PassBuilder.h"

using namespace llvm;

namespace sluice {

namespace {

struct Skipping : OptPassGate {
  explicit Skipping(StringRef skipped) : skipped(skipped) {}
  bool isEnabled() const override { return !skipped.empty(); }
  bool shouldRunPass(StringRef name, StringRef) const override { return name != skipped; }

  StringRef skipped;
};

} // namespace

Backend::Backend(StringRef triple, StringRef cpu, StringRef features, StringRef skippedPass)
    : skippedPass(skippedPass) {
  std::string reason;
  const llvm::Target *target = TargetRegistry::lookupTarget(Triple(triple), reason);
  if (!target)
    fail(reason);
  TargetOptions options;
  // A fused multiply-add appears only where the lowering wrote one, so all schedules round alike.
  options.AllowFPOpFusion = FPOpFusion::Strict;
  machine.reset(target->createTargetMachine(Triple(triple), cpu, features, options, Reloc::PIC_,
                                            CodeModel::Small, CodeGenOptLevel::Default));
}

void Backend::adopt(Module &module) const {
  module.setTargetTriple(machine->getTargetTriple());
  module.setDataLayout(machine->createDataLayout());
}

template <typename Unit>
static void runPipeline(TargetMachine *machine, Unit &unit, StringRef pipeline) {
  LoopAnalysisManager loops;
  FunctionAnalysisManager functions;
  CGSCCAnalysisManager components;
  ModuleAnalysisManager modules;
  PassBuilder builder(machine);
  builder.registerModuleAnalyses(modules);
  builder.registerCGSCCAnalyses(components);
  builder.registerFunctionAnalyses(functions);
  builder.registerLoopAnalyses(loops);
  builder.crossRegisterProxies(loops, functions, components, modules);
  PassManager<Unit> passes;
  orFail(builder.parsePassPipeline(passes, pipeline), "build LLVM's pipeline");
  if constexpr (std::is_same_v<Unit, Module>)
    passes.run(unit, modules);
  else
    passes.run(unit, functions);
}

void Backend::runPasses(Module &module, StringRef pipeline) const {
  runPipeline(machine.get(), module, pipeline);
}

void Backend::runPasses(Function &function, StringRef pipeline) const {
  runPipeline(machine.get(), function, pipeline);
}

std::string Backend::generate(Module &module, CodeGenFileType type) const {
  LLVMContext &context = module.getContext();
  OptPassGate &ordinary = context.getOptPassGate();
  Skipping gate(skippedPass);
  context.setOptPassGate(gate);
  scope_exit restore([&] { context.setOptPassGate(ordinary); });
  SmallString<0> bytes;
  raw_svector_ostream stream(bytes);
  {
    // Assembly is flushed only when the passes are destroyed.
    legacy::PassManager passes;
    if (machine->addPassesToEmitFile(passes, stream, nullptr, type))
      fail("LLVM cannot write this kind of file");
    passes.run(module);
  }
  return std::string(bytes);
}

} // namespace sluice
