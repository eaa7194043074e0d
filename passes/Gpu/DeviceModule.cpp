#include "Gpu/DeviceModule.h"
#include "Gpu/Kernels.h"
#include "Gpu/Team.h"
#include "Llvm/Frame.h"

#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

using namespace mlir;

namespace sluice {

constexpr unsigned sharedAddressSpace = 3;
constexpr int64_t registersPerMultiprocessor = 65536;

DeviceModule::DeviceModule(ModuleOp host)
    : b(Emitter::atBlockEnd(host.getLoc(), host.getBody())),
      module(gpu::GPUModuleOp::create(b, "sluice.kernels")), symbols(module) {
  b.clearInsertionPoint();
}

LLVM::LLVMFuncOp DeviceModule::addKernel(StringRef name, ArrayRef<Type> arguments,
                                         int64_t mostThreads, int64_t registers) {
  std::string identifier = llvm::isAlpha(name.front()) ? name.str() : ("k" + name).str();
  for (char &character : identifier)
    character = llvm::isAlnum(character) ? character : '_';
  auto kernel = LLVM::LLVMFuncOp::create(
      b, identifier,
      LLVM::LLVMFunctionType::get(LLVM::LLVMVoidType::get(b.getContext()), arguments));
  kernel->setAttr(NVVM::NVVMDialect::getKernelFuncAttrName(), b.getUnitAttr());
  kernel->setAttr(NVVM::NVVMDialect::getMaxntidAttrName(),
                  b.getDenseI32ArrayAttr(static_cast<int32_t>(mostThreads)));
  // ptxas takes a limit on registers as the number of blocks that must fit on a multiprocessor.
  if (registers > 0) {
    int64_t blocks = registersPerMultiprocessor / registers / std::max(mostThreads, warpThreads);
    kernel->setAttr(NVVM::NVVMDialect::getMinctasmAttrName(),
                    b.getI32IntegerAttr(static_cast<int32_t>(std::clamp<int64_t>(blocks, 1, 16))));
  }
  symbols.insert(kernel);
  auto inside = Emitter::atBlockEnd(b.getLoc(), kernel.addEntryBlock(b));
  LLVM::ReturnOp::create(inside, ValueRange());
  return kernel;
}

Value DeviceModule::emitShared(Emitter &inside) {
  constexpr StringLiteral name = "sluice_shared";
  auto global = symbols.lookup<LLVM::GlobalOp>(name);
  if (!global) {
    global =
        LLVM::GlobalOp::create(b, LLVM::LLVMArrayType::get(b.getI8Type(), 0),
                               /*isConstant=*/false, LLVM::Linkage::External, name, Attribute(),
                               /*alignment=*/16, sharedAddressSpace);
    symbols.insert(global, module.getBody()->begin());
  }
  return LLVM::AddrSpaceCastOp::create(inside, pointerType(),
                                       LLVM::AddressOfOp::create(inside, global));
}

void DeviceModule::passFrameByValue(LLVM::LLVMFuncOp kernel, int64_t words) {
  kernel.setArgAttr(gpu_kernel::Frame, LLVM::LLVMDialect::getByValAttrName(),
                    TypeAttr::get(LLVM::LLVMArrayType::get(b.getI64Type(), words)));
  kernel.setArgAttr(gpu_kernel::Frame, LLVM::LLVMDialect::getAlignAttrName(),
                    b.getI64IntegerAttr(8));
}

void DeviceModule::addFrameStorer() {
  if (symbols.lookup(gpu_kernel::frameStorerName))
    return;
  LLVM::LLVMFuncOp kernel =
      addKernel(gpu_kernel::frameStorerName, {pointerType(), pointerType()}, maxBlockThreads, 0);
  passFrameByValue(kernel, gpu_kernel::maxFrameWords);
  auto inside = Emitter::atBlockBegin(b.getLoc(), &kernel.front());
  Index first(inside, gpu::ThreadIdOp::create(inside, gpu::Dimension::x).getResult());
  Index step(inside, gpu::BlockDimOp::create(inside, gpu::Dimension::x).getResult());
  emitFor(inside, first, gpu_kernel::maxFrameWords, step, {}, [&](Index slot, ValueRange) {
    Value word = Words(inside, kernel.getArgument(0)).loadScalar(slot, b.getI64Type());
    Words(inside, kernel.getArgument(1)).storeScalar(slot, word);
    return Values();
  });
}

void DeviceModule::takeGlobals(SymbolTable &host) {
  module.walk([&](Operation *op) {
    if (!isa<memref::GetGlobalOp, LLVM::AddressOfOp>(op))
      return;
    op->getAttrDictionary().walk([&](FlatSymbolRefAttr name) {
      if (Operation *global =
              symbols.lookup(name.getAttr()) ? nullptr : host.lookup(name.getAttr())) {
        host.remove(global);
        global->remove();
        symbols.insert(global, module.getBody()->begin());
      }
    });
  });
}

} // namespace sluice
