#include "Compile/CpuTarget.h"
#include "Cpu/Marks.h"
#include "Fail.h"
#include "Machine.h"

#include "llvm/IR/InstIterator.h"
#include "llvm/IR/Instructions.h"
#include "llvm/Support/TargetSelect.h"
#include "llvm/TargetParser/Host.h"
#include "llvm/Transforms/Utils/Local.h"

#include <map>

using namespace llvm;

namespace sluice {

/// The kernels arrive vectorised and unrolled, so LLVM only tidies. Its full pipeline would take
/// longer, and turn loops into calls of `memset`.
constexpr StringLiteral cleanupPipeline =
    "function(sroa,early-cse,simplifycfg,instcombine<no-verify-fixpoint>,"
    "sroa,loop-mssa(loop-rotate,licm),simplifycfg,early-cse<memssa>,"
    "instcombine<no-verify-fixpoint>,loop(indvars,loop-deletion),adce,simplifycfg)";

/// Each lane is a row, so no sum changes its order.
constexpr StringLiteral acrossRowsPipeline =
    "loop-vectorize,instcombine<no-verify-fixpoint>,simplifycfg";

std::vector<CpuArch> resolveCpuArchs(const CompileOptions &options, bool multipliesBytes) {
  if (options.vectorBits != 0 && options.vectorBits != 256 && options.vectorBits != 512)
    fail("the vector width must be 256 or 512 bits, but is " + Twine(options.vectorBits));
  if (!options.schedule.empty())
    fail("--schedule is for the target 'cuda'");
  std::map<int, std::string, std::greater<>> tunings;
  for (const std::string &name :
       options.archs.empty() ? std::vector<std::string>{"native"} : options.archs) {
    if (name == "x86-64-v3" || name == "x86-64-v4")
      tunings.try_emplace(name.back() - '0', "generic");
    else if (StringRef(name).starts_with("sm_"))
      fail("'" + name + "' is a GPU architecture; add --target cuda");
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
    int bits = options.vectorBits ? options.vectorBits : widest;
    bool isNamed = is_contained(options.archs, "x86-64-v" + std::to_string(level));
    bool hasByteDots =
        multipliesBytes && bits <= widest && (isNamed || runtime::hasByteDots(level));
    archs.push_back({level, bits, tuning, hasByteDots});
    if (hasByteDots && isNamed)
      archs.push_back({level, bits, tuning});
  }
  return archs;
}

void buildForArch(Function &function, const CpuArch &arch) {
  function.addFnAttr("target-cpu", "x86-64-v" + std::to_string(arch.level));
  if (arch.hasByteDots)
    function.addFnAttr("target-features", arch.level == 4 ? "+avx512vnni" : "+avxvnni");
  function.addFnAttr("tune-cpu", arch.tuning);
  function.addFnAttr("prefer-vector-width", std::to_string(arch.vectorBits));
  function.addFnAttr("min-legal-vector-width", std::to_string(arch.vectorBits));
  function.addFnAttr("probe-stack", "inline-asm");
  function.addFnAttr(Attribute::NoUnwind);
  function.setUWTableKind(UWTableKind::Default);
}

static StringRef initializedTriple() {
  [[maybe_unused]] static const bool once =
      InitializeNativeTarget() || InitializeNativeTargetAsmPrinter();
  return "x86_64-unknown-linux-gnu";
}

CpuBackend::CpuBackend() : Backend(initializedTriple(), "x86-64", "") {}

/// Code generation is quadratic in a block's length and in the values that are alive at once, and
/// the plan of a thousand tensors with `?` sizes is one long block.
static void cutLongBlock(BasicBlock &block) {
  constexpr size_t maxLength = 4000, partLength = 250;
  if (block.size() <= maxLength)
    return;
  auto instructions =
      to_vector(make_pointer_range(make_range(block.getFirstNonPHIOrDbgOrAlloca(), block.end())));
  for (size_t end = instructions.size(); end > partLength;)
    block.splitBasicBlock(instructions[end -= partLength]);
  for (Instruction *each : instructions)
    if (each->getType()->isIntOrPtrTy() && each->isUsedOutsideOfBlock(each->getParent()))
      DemoteRegToStack(*each);
  // Otherwise the parts would be joined again.
  block.getParent()->addFnAttr(Attribute::NoInline);
  block.getParent()->addFnAttr(Attribute::OptimizeNone);
}

void CpuBackend::optimize(Module &module) const {
  // An input may start at any byte, as weights that are mapped from a file often do.
  for (Function &function : module)
    for (Instruction &instruction : instructions(function))
      if (auto *load = dyn_cast<LoadInst>(&instruction))
        load->setAlignment(Align(1));
  runPasses(module, cleanupPipeline);
  for (Function &function : module)
    if (function.hasFnAttribute(acrossRowsAttrName))
      runPasses(function, acrossRowsPipeline);
  for (Function &function : module)
    for (BasicBlock *block : to_vector(make_pointer_range(function)))
      cutLongBlock(*block);
}

} // namespace sluice
