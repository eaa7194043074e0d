#include "Compile/CudaTarget.h"
#include "Compile/CudaToolkit.h"
#include "Fail.h"

#include "llvm/Analysis/ValueTracking.h"
#include "llvm/Bitcode/BitcodeReader.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/Linker/Linker.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/TargetSelect.h"
#include "llvm/Transforms/Utils/Cloning.h"

#include <set>

using namespace llvm;

namespace sluice {
namespace {

/// Each architecture, and the PTX version to write for it. Parameters above 4 KB need 8.1.
constexpr std::pair<int, int> knownArchs[] = {{80, 81}, {86, 81},  {87, 81},  {89, 81},
                                              {90, 81}, {100, 86}, {103, 88}, {120, 87}};

/// The kernels arrive unrolled and scheduled. Hoisting out of the loop over rows would only cost
/// registers, as most teams take one row.
constexpr StringLiteral cleanupPipeline =
    "function(simplifycfg,instcombine<no-verify-fixpoint>,early-cse<memssa>,"
    "correlated-propagation,instcombine<no-verify-fixpoint>,adce,simplifycfg),globaldce";

/// It gives each address in a loop a running 64-bit register, and so makes kernels spill.
constexpr StringLiteral harmfulPass = "Loop Strength Reduction";

StringRef initializedTriple() {
  [[maybe_unused]] static const bool once = [] {
    LLVMInitializeNVPTXTargetInfo();
    LLVMInitializeNVPTXTarget();
    LLVMInitializeNVPTXTargetMC();
    LLVMInitializeNVPTXAsmPrinter();
    return true;
  }();
  return "nvptx64-nvidia-cuda";
}

std::string nameOf(int capability) { return "sm_" + std::to_string(capability); }

const std::pair<int, int> *findArch(StringRef name) {
  return find_if(knownArchs, [&](auto arch) { return name == nameOf(arch.first); });
}

/// Lets a load of a buffer that the kernel never writes use the read-only path, and pass stores.
/// Each buffer's address is loaded from the frame once, and the runtime has checked that none
/// overlaps an output.
void markReadOnlyLoads(Function &kernel) {
  // Scratch is a choice between two memories.
  SmallVector<const Value *> targets;
  for (Instruction &instruction : instructions(kernel))
    if (auto *store = dyn_cast<StoreInst>(&instruction))
      getUnderlyingObjects(store->getPointerOperand(), targets, nullptr, /*MaxLookup=*/0);
  SmallPtrSet<const Value *, 8> written(from_range, targets);
  if (!all_of(written, IsaPred<LoadInst, Argument, GlobalVariable, AllocaInst>))
    return;
  for (Instruction &instruction : instructions(kernel))
    if (auto *load = dyn_cast<LoadInst>(&instruction))
      if (const Value *buffer = getUnderlyingObject(load->getPointerOperand(), /*MaxLookup=*/0);
          isa<LoadInst>(buffer) && !written.contains(buffer))
        load->setMetadata(LLVMContext::MD_invariant_load, MDNode::get(kernel.getContext(), {}));
}

} // namespace

std::vector<int> resolveCudaArchs(const CompileOptions &options) {
  if (options.vectorBits != 0)
    fail("the vector width is for the target 'cpu'; 'cuda' takes --schedule lanes=N");
  std::set<int, std::greater<>> archs;
  for (const std::string &name :
       options.archs.empty() ? std::vector<std::string>{"native"} : options.archs) {
    if (name == "native")
      archs.insert({80, 90});
    else if (findArch(name) != std::end(knownArchs))
      archs.insert(findArch(name)->first);
    else
      fail("unknown CUDA architecture '" + name + "'; use " +
           join(map_range(make_first_range(knownArchs), nameOf), ", "));
  }
  return {archs.begin(), archs.end()};
}

CudaBackend::CudaBackend(std::vector<int> archs)
    : Backend(initializedTriple(), nameOf(archs.back()),
              "+ptx" + std::to_string(findArch(nameOf(archs.back()))->second), harmfulPass),
      archs(std::move(archs)) {}

void CudaBackend::optimize(Module &module) const {
  runPasses(module, "function(sroa,instsimplify,early-cse)");
  for (Function &function : module)
    markReadOnlyLoads(function);
  runPasses(module, cleanupPipeline);
}

void CudaBackend::linkLibdevice(Module &module) const {
  auto needed = find_if(module, [](Function &each) { return each.getName().starts_with("__nv_"); });
  if (needed == module.end())
    return;
  std::optional<std::string> path = findLibdevice();
  if (!path)
    fail("on a GPU, '" + needed->getName().drop_front(5) +
         "' needs libdevice from the CUDA toolkit; install that, or set CUDA_HOME to its folder");
  auto file = MemoryBuffer::getFile(*path);
  orFail(file.getError(), "read " + *path);
  std::unique_ptr<Module> library =
      orFail(getOwningLazyBitcodeModule(std::move(*file), module.getContext()), "read " + *path);
  adopt(*library);
  if (Linker::linkModules(module, std::move(library), Linker::LinkOnlyNeeded))
    fail("cannot link " + *path);
  for (Function &function : module)
    if (!function.isDeclaration() && function.getCallingConv() != CallingConv::PTX_Kernel)
      function.setLinkage(GlobalValue::InternalLinkage);
  runPasses(module, "nvvm-reflect,always-inline,function(sroa)," + cleanupPipeline.str());
}

std::string CudaBackend::generatePtx(const Module &module) const {
  std::unique_ptr<Module> linked = CloneModule(module);
  linkLibdevice(*linked);
  return generate(*linked, CodeGenFileType::AssemblyFile);
}

std::vector<DeviceImage> CudaBackend::generateImages(const Module &module, bool assembles) const {
  std::string ptx = generatePtx(module);
  std::vector<DeviceImage> images;
  for (int capability : assembles ? archs : std::vector<int>())
    if (std::optional<std::string> code = assemblePtx(ptx, capability))
      images.push_back({capability, false, *code});
  images.push_back({archs.back(), true, ptx});
  return images;
}

} // namespace sluice
