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

bool isForeign(const CpuTarget &target) {
  return Triple(target.triple).getArch() != Triple(sys::getProcessTriple()).getArch();
}

std::vector<const CpuTarget *> hostTargets() {
  std::vector<const CpuTarget *> own;
  for (const CpuTarget &target : cpuTargets())
    if (!isForeign(target))
      own.push_back(&target);
  return own;
}

static const CpuTarget *findNamedTarget(const std::string &name) {
  if (const CpuTarget *target = findCpuTarget(name))
    return target;
  if (StringRef(name).starts_with("sm_"))
    fail("'" + name + "' is a GPU architecture; add --target cuda");
  if (name != "native")
    fail("unknown CPU architecture '" + name + "'; use native, " +
         join(map_range(cpuTargets(), std::mem_fn(&CpuTarget::name)), ", "));
  std::vector<const CpuTarget *> own = hostTargets();
  erase_if(own, [](const CpuTarget *each) { return each->level > runtime::cpuLevel(); });
  if (own.empty())
    fail("this CPU lacks AVX2; name an architecture to compile for another machine");
  return own.back();
}

std::vector<CpuArch> resolveCpuArchs(const CompileOptions &options, bool multipliesBytes) {
  if (options.vectorBits != 0 && !findCpuTargetOfWidth(options.vectorBits))
    fail("the vector width must be 128, 256 or 512 bits, but is " + Twine(options.vectorBits));
  if (!options.schedule.empty())
    fail("--schedule is for the target 'cuda'");
  std::map<const CpuTarget *, std::string, std::greater<>> tunings;
  for (const std::string &name :
       options.archs.empty() ? std::vector<std::string>{"native"} : options.archs) {
    std::string &tuning = tunings.try_emplace(findNamedTarget(name), "generic").first->second;
    if (name == "native")
      tuning = sys::getHostCPUName();
  }
  std::vector<CpuArch> archs;
  for (const auto &[target, tuning] : tunings) {
    if (const CpuTarget *best = tunings.begin()->first; target->triple != best->triple)
      fail("one library cannot hold both " + best->name + " and " + target->name +
           "; compile once for each");
    int bits = options.vectorBits ? options.vectorBits : static_cast<int>(target->vectorBits);
    bool isNamed = is_contained(options.archs, target->name);
    bool hasByteDots = multipliesBytes && bits == target->vectorBits &&
                       (isNamed || runtime::hasByteDots(target->level));
    archs.push_back({target, bits, tuning, hasByteDots});
    if (hasByteDots && isNamed)
      archs.push_back({target, bits, tuning});
  }
  return archs;
}

const CpuTarget &baseTargetOf(const CompileOptions &options) {
  return options.target == "cpu" ? *resolveCpuArchs(options).back().target : *hostTargets().front();
}

void requireOwnTriple(const CompileOptions &options) {
  if (const CpuTarget &target = baseTargetOf(options); isForeign(target))
    fail("this machine cannot run code for " + target.name + "; compile it to a folder instead");
}

void buildForArch(Function &function, const CpuArch &arch) {
  const CpuTarget &target = *arch.target;
  function.addFnAttr("target-cpu", target.cpu);
  SmallVector<StringRef> features;
  if (!target.features.empty())
    features.push_back(target.features);
  if (arch.hasByteDots)
    features.push_back(target.byteDots.feature);
  if (!features.empty())
    function.addFnAttr("target-features", join(features, ","));
  function.addFnAttr("tune-cpu", arch.tuning);
  function.addFnAttr("prefer-vector-width", std::to_string(arch.vectorBits));
  function.addFnAttr("min-legal-vector-width", std::to_string(arch.vectorBits));
  function.addFnAttr("probe-stack", "inline-asm");
  function.addFnAttr(Attribute::NoUnwind);
  function.setUWTableKind(UWTableKind::Default);
}

static StringRef initializedTriple(const CpuTarget &target) {
  [[maybe_unused]] static const bool once = [] {
    LLVMInitializeX86TargetInfo();
    LLVMInitializeX86Target();
    LLVMInitializeX86TargetMC();
    LLVMInitializeX86AsmPrinter();
    LLVMInitializeAArch64TargetInfo();
    LLVMInitializeAArch64Target();
    LLVMInitializeAArch64TargetMC();
    LLVMInitializeAArch64AsmPrinter();
    return true;
  }();
  return target.triple;
}

/// Arm's scheduler moves a loop's loads to its top until vectors spill. Kernels come in an order
/// that fits the registers, and the cores reorder them anyway.
static StringRef harmfulPassOf(const CpuTarget &target) {
  return Triple(target.triple).isAArch64() ? "machine-scheduler" : "";
}

CpuBackend::CpuBackend(const CpuTarget &target)
    : Backend(initializedTriple(target), target.baseCpu, "", harmfulPassOf(target)) {}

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
