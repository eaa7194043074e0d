#include "Module.h"

#include "llvm/ADT/SmallVectorExtras.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Analysis/ValueTracking.h"
#include "llvm/ExecutionEngine/Orc/AbsoluteSymbols.h"
#include "llvm/ExecutionEngine/Orc/LLJIT.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/IntrinsicsNVPTX.h"
#include "llvm/IRReader/IRReader.h"
#include "llvm/Support/SourceMgr.h"
#include "llvm/Support/TargetSelect.h"

#include <bit>

using namespace llvm;

namespace simulator {
namespace {

constexpr unsigned sharedAddressSpace = 3;

/// These mean the same on the host, and NVPTX needs no library for them.
bool isPortable(Intrinsic::ID id) {
  constexpr StringLiteral names =
      "abs assume bitreverse bswap ceil copysign ctlz ctpop cttz fabs floor fma fptosi.sat "
      "fptoui.sat fshl "
      "fshr is.fpclass maximum maxnum minimum minnum round roundeven sadd.sat scmp smax smin sqrt "
      "ssub.sat trunc uadd.sat uadd.with.overflow ucmp umax umin umul.with.overflow usub.sat";
  return id != Intrinsic::not_intrinsic &&
         is_contained(split(names, ' '), Intrinsic::getBaseName(id).drop_front(strlen("llvm.")));
}

/// LLVM's x86 code calls this, and returns the bits in a float register.
float roundToBfloat(float value) {
  auto bits = std::bit_cast<uint32_t>(value);
  return std::bit_cast<float>(value != value ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16);
}

class Rewriter {
public:
  explicit Rewriter(llvm::Module &module) : module(module), b(module.getContext()) {}

  /// Returns what it does not know, or nothing.
  std::string rewrite(Instruction &instruction) {
    b.SetInsertPoint(&instruction);
    if (auto *load = dyn_cast<LoadInst>(&instruction))
      hookAccess(load->getOperandUse(0), load->getType(), load->getAlign(),
                 load->hasMetadata(LLVMContext::MD_invariant_load) ? AccessKind::ReadOnlyLoad
                                                                   : AccessKind::Load);
    else if (auto *store = dyn_cast<StoreInst>(&instruction))
      hookAccess(store->getOperandUse(1), store->getValueOperand()->getType(), store->getAlign(),
                 AccessKind::Store);
    else if (auto *exchange = dyn_cast<AtomicCmpXchgInst>(&instruction))
      hookAccess(exchange->getOperandUse(0), exchange->getNewValOperand()->getType(),
                 exchange->getAlign(), AccessKind::Store);
    else if (auto *update = dyn_cast<AtomicRMWInst>(&instruction))
      hookAccess(update->getOperandUse(0), update->getType(), update->getAlign(),
                 AccessKind::Store);
    else if (auto *call = dyn_cast<CallInst>(&instruction))
      return rewriteCall(*call);
    else if (instruction.mayReadOrWriteMemory())
      return instruction.getOpcodeName();
    return "";
  }

  int32_t numSites = 0;

private:
  Value *callHook(StringRef name, Type *result, ArrayRef<Value *> arguments) {
    auto types = map_to_vector(arguments, std::mem_fn(&Value::getType));
    return b.CreateCall(module.getOrInsertFunction(name, FunctionType::get(result, types, false)),
                        arguments);
  }

  template <typename Number>
  Value *word(Number number) {
    return b.getInt32(static_cast<uint32_t>(number));
  }

  void hookAccess(Use &pointer, Type *type, Align alignment, AccessKind kind) {
    if (isa<AllocaInst>(getUnderlyingObject(pointer)))
      return;
    uint64_t bytes = module.getDataLayout().getTypeStoreSize(type);
    pointer.set(callHook("hook.access", b.getPtrTy(),
                         {b.CreatePtrToInt(pointer, b.getInt64Ty()), word(bytes),
                          word(alignment.value()), word(kind), word(numSites++)}));
  }

  Value *hookFor(CallInst &call) {
    auto read = [&](Register which) {
      return callHook("hook.register", b.getInt32Ty(), word(which));
    };
    auto meet = [&](Rendezvous kind, Value *mask, Value *value, Value *lane) {
      return callHook("hook.meet", b.getInt32Ty(),
                      {word(kind), word(numSites++), mask, value, lane});
    };
    auto hasConstant = [&](unsigned number, uint64_t value) {
      return call.getArgOperand(number) == word(value);
    };
    switch (Intrinsic::ID id = call.getIntrinsicID()) {
    case Intrinsic::nvvm_read_ptx_sreg_tid_x:
      return read(Register::Thread);
    case Intrinsic::nvvm_read_ptx_sreg_ctaid_x:
      return read(Register::Block);
    case Intrinsic::nvvm_read_ptx_sreg_ntid_x:
      return read(Register::BlockThreads);
    case Intrinsic::nvvm_read_ptx_sreg_nctaid_x:
      return read(Register::Blocks);
    // Only a grid of 2^31 blocks has a second dimension, and that is beyond this machine.
    case Intrinsic::nvvm_read_ptx_sreg_ctaid_y:
      return word(0);
    case Intrinsic::nvvm_read_ptx_sreg_nctaid_y:
      return word(1);
    case Intrinsic::nvvm_barrier_cta_sync_aligned_all:
      return hasConstant(0, 0) ? meet(Rendezvous::Barrier, word(0), word(0), word(0)) : nullptr;
    case Intrinsic::nvvm_ex2_approx_ftz:
      return callHook("hook.power", b.getFloatTy(), call.getArgOperand(0));
    case Intrinsic::nvvm_bar_warp_sync:
      return meet(Rendezvous::WarpBarrier, call.getArgOperand(0), word(0), word(0));
    case Intrinsic::nvvm_match_any_sync_i32:
      return meet(Rendezvous::Match, call.getArgOperand(0), call.getArgOperand(1), word(0));
    case Intrinsic::nvvm_shfl_sync_bfly_i32:
    case Intrinsic::nvvm_shfl_sync_idx_i32:
      if (!hasConstant(3, 31))
        return nullptr;
      return meet(id == Intrinsic::nvvm_shfl_sync_idx_i32 ? Rendezvous::Indexed
                                                          : Rendezvous::Butterfly,
                  call.getArgOperand(0), call.getArgOperand(1), call.getArgOperand(2));
    default:
      return nullptr;
    }
  }

  std::string rewriteCall(CallInst &call) {
    Function *callee = call.getCalledFunction();
    if (!callee)
      return "inline PTX or an indirect call";
    if (isPortable(call.getIntrinsicID()))
      return "";
    // libm stands in for libdevice.
    if (StringRef name = callee->getName(); name.consume_front("__nv_")) {
      call.setCalledFunction(module.getOrInsertFunction(name, callee->getFunctionType()));
      return "";
    }
    Value *result = hookFor(call);
    if (!result)
      return callee->getName().str();
    if (!call.use_empty())
      call.replaceAllUsesWith(result);
    call.eraseFromParent();
    return "";
  }

  llvm::Module &module;
  IRBuilder<> b;
};

Kernel adoptKernel(Function &function) {
  Kernel kernel{.module = nullptr,
                .function = nullptr,
                .valueBytes = {},
                .maxThreads = static_cast<unsigned>(
                    function.getFnAttributeAsParsedInteger("nvvm.maxntid", 1024))};
  for (Argument &argument : function.args()) {
    Type *type = argument.getParamByValType();
    kernel.valueBytes.push_back(
        type ? function.getDataLayout().getTypeAllocSize(type).getFixedValue() : 0);
  }
  function.setAttributes({});
  function.setCallingConv(CallingConv::C);
  return kernel;
}

Expected<std::unique_ptr<orc::LLJIT>> startJit() {
  [[maybe_unused]] static const bool once =
      InitializeNativeTarget() || InitializeNativeTargetAsmPrinter();
  orc::JITTargetMachineBuilder machine = cantFail(orc::JITTargetMachineBuilder::detectHost());
  machine.setCodeGenOptLevel(CodeGenOptLevel::None);
  machine.getOptions().AllowFPOpFusion = FPOpFusion::Strict;
  // The AVX-512 conversion to bf16 flushes subnormal numbers, and the GPU's does not.
  machine.setCPU("x86-64-v3").getFeatures() = SubtargetFeatures();
  auto jit = orc::LLJITBuilder()
                 .setJITTargetMachineBuilder(std::move(machine))
                 .setPlatformSetUp(orc::setUpInactivePlatform)
                 .create();
  if (!jit)
    return jit;
  orc::SymbolMap symbols;
  auto add = [&](StringRef name, auto *function) {
    symbols[(*jit)->mangleAndIntern(name)] = {orc::ExecutorAddr::fromPtr(function),
                                              JITSymbolFlags::Callable};
  };
  add("hook.access", hooks::access);
  add("hook.meet", hooks::meet);
  add("hook.power", hooks::powerOfTwo);
  add("hook.register", hooks::readRegister);
  add("__truncsfbf2", roundToBfloat);
  cantFail((*jit)->getMainJITDylib().define(orc::absoluteSymbols(std::move(symbols))));
  return jit;
}

} // namespace

std::string Module::load(const std::string &path) {
  auto context = std::make_unique<LLVMContext>();
  SMDiagnostic diagnostic;
  std::unique_ptr<llvm::Module> module = parseIRFile(path, diagnostic, *context);
  if (!module)
    return "cannot read '" + path + "': " + diagnostic.getMessage().str();
  if (!module->getTargetTriple().isNVPTX())
    return "'" + path + "' is not bound for NVPTX";

  Rewriter rewriter(*module);
  for (Function &function : *module) {
    for (Instruction &instruction : make_early_inc_range(instructions(function)))
      if (std::string unknown = rewriter.rewrite(instruction); !unknown.empty())
        return "the simulator does not know " + unknown;
    if (function.getCallingConv() == CallingConv::PTX_Kernel)
      kernels[function.getName().str()] = adoptKernel(function);
  }
  numSites = rewriter.numSites;

  struct Global {
    std::string name;
    size_t bytes;
    bool isShared, isSizedAtLaunch;
  };
  std::vector<Global> globals;
  for (GlobalVariable &global : module->globals()) {
    bool isSizedAtLaunch = global.isDeclaration();
    if (isSizedAtLaunch)
      global.replaceInitializer(
          Constant::getNullValue(ArrayType::get(Type::getInt8Ty(*context), mostSharedBytes)));
    global.setName("global." + Twine(globals.size()));
    global.setLinkage(GlobalValue::ExternalLinkage);
    global.setUnnamedAddr(GlobalValue::UnnamedAddr::None);
    globals.push_back({global.getName().str(),
                       module->getDataLayout().getTypeAllocSize(global.getValueType()),
                       global.getAddressSpace() == sharedAddressSpace, isSizedAtLaunch});
  }

  auto jit = startJit();
  if (!jit)
    return toString(jit.takeError());
  module->setTargetTriple((*jit)->getTargetTriple());
  module->setDataLayout((*jit)->getDataLayout());
  cantFail((*jit)->addIRModule({std::move(module), std::move(context)}));
  for (auto &[name, kernel] : kernels) {
    Expected<orc::ExecutorAddr> address = (*jit)->lookup(name);
    if (!address)
      return toString(address.takeError());
    kernel.module = this;
    kernel.function = address->toPtr<decltype(kernel.function)>();
  }
  for (const Global &global : globals) {
    std::span memory(cantFail((*jit)->lookup(global.name)).toPtr<char *>(), global.bytes);
    if (global.isSizedAtLaunch)
      sizedAtLaunch = memory;
    else
      (global.isShared ? shared : constants).push_back(memory);
  }
  code = std::shared_ptr<orc::LLJIT>(std::move(*jit));
  return "";
}

} // namespace simulator
