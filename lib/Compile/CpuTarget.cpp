#include "Compile/CpuTarget.h"
#include "Fail.h"
#include "Machine.h"

#include "llvm/IR/LegacyPassManager.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Passes/PassBuilder.h"
#include "llvm/Support/TargetSelect.h"
#include "llvm/TargetParser/Host.h"

#include <map>

using namespace llvm;

namespace sluice {

/// The kernels arrive vectorised and unrolled, so LLVM only tidies. Its full pipeline would take
/// longer, and turn loops into calls of `memset`.
constexpr StringLiteral cleanupPipeline =
    "function(sroa,early-cse,simplifycfg,instcombine<no-verify-fixpoint>,"
    "sroa,loop-mssa(loop-rotate,licm),simplifycfg,early-cse<memssa>,"
    "instcombine<no-verify-fixpoint>,loop(indvars,loop-deletion),adce,simplifycfg)";

std::vector<CpuArch> resolveCpuArchs(const CompileOptions &options) {
  if (options.vectorBits != 0 && options.vectorBits != 256 && options.vectorBits != 512)
    fail("the vector width must be 256 or 512 bits, but is " + Twine(options.vectorBits));
  std::map<int, std::string, std::greater<>> tunings;
  for (const std::string &name :
       options.archs.empty() ? std::vector<std::string>{"native"} : options.archs) {
    if (name == "x86-64-v3" || name == "x86-64-v4")
      tunings.try_emplace(name.back() - '0', "generic");
    else if (name != "native")
      fail("unknown CPU architecture '" + name + "'; use native, x86-64-v3 or x86-64-v4");
    else if (runtime::cpuLevel() < 3)
      fail("this CPU lacks AVX2; name an architecture to compile for another machine");
    else
      tunings[runtime::cpuLevel()] = sys::getHostCPUName();
  }
  std::vector<CpuArch> archs;
  for (const auto &[level, tuning] : tunings) {
    int widest = level == 4 ? 512 : 256;
    archs.push_back({level, options.vectorBits ? options.vectorBits : widest, tuning});
  }
  return archs;
}

void buildForArch(Function &function, const CpuArch &arch) {
  function.addFnAttr("target-cpu", "x86-64-v" + std::to_string(arch.level));
  function.addFnAttr("tune-cpu", arch.tuning);
  function.addFnAttr("prefer-vector-width", std::to_string(arch.vectorBits));
  function.addFnAttr("min-legal-vector-width", std::to_string(arch.vectorBits));
  function.addFnAttr("probe-stack", "inline-asm");
  function.addFnAttr(Attribute::NoUnwind);
  function.setUWTableKind(UWTableKind::Default);
}

CpuBackend::CpuBackend() {
  static const bool initialized = !InitializeNativeTarget() && !InitializeNativeTargetAsmPrinter();
  Triple triple("x86_64-unknown-linux-gnu");
  std::string reason = "LLVM has no x86 back end";
  const Target *target = initialized ? TargetRegistry::lookupTarget(triple, reason) : nullptr;
  if (!target)
    fail(reason);
  TargetOptions options;
  // A fused multiply-add appears only where the lowering wrote one, so all widths round alike.
  options.AllowFPOpFusion = FPOpFusion::Strict;
  machine.reset(target->createTargetMachine(triple, "x86-64", "", options, Reloc::PIC_,
                                            CodeModel::Small, CodeGenOptLevel::Default));
}

void CpuBackend::adopt(Module &module) const {
  module.setTargetTriple(machine->getTargetTriple());
  module.setDataLayout(machine->createDataLayout());
}

void CpuBackend::optimize(Module &module) const {
  LoopAnalysisManager loops;
  FunctionAnalysisManager functions;
  CGSCCAnalysisManager components;
  ModuleAnalysisManager modules;
  PassBuilder builder(machine.get());
  builder.registerModuleAnalyses(modules);
  builder.registerCGSCCAnalyses(components);
  builder.registerFunctionAnalyses(functions);
  builder.registerLoopAnalyses(loops);
  builder.crossRegisterProxies(loops, functions, components, modules);
  ModulePassManager passes;
  orFail(builder.parsePassPipeline(passes, cleanupPipeline), "build LLVM's pipeline");
  passes.run(module, modules);

  // Instruction selection is quadratic in a block's length, and the plan of a thousand tensors with
  // `?` sizes is one long block. The quick selector is linear.
  constexpr size_t maxOptimizedBlock = 4000;
  for (Function &function : module)
    if (any_of(function, [](BasicBlock &block) { return block.size() > maxOptimizedBlock; })) {
      function.addFnAttr(Attribute::NoInline);
      function.addFnAttr(Attribute::OptimizeNone);
    }
}

std::string CpuBackend::generate(Module &module, CodeGenFileType type) const {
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
