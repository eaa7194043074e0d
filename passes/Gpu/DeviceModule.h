#pragma once

#include "Support/Emit.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

namespace sluice {

/// The `gpu.module` that all entries share.
class DeviceModule {
public:
  explicit DeviceModule(mlir::ModuleOp host);

  /// An empty kernel. `registers` limits those of a thread, unless it is 0.
  mlir::LLVM::LLVMFuncOp addKernel(llvm::StringRef name, llvm::ArrayRef<mlir::Type> arguments,
                                   int64_t mostThreads, int64_t registers);
  void passFrameByValue(mlir::LLVM::LLVMFuncOp kernel, int64_t words);
  /// Adds the kernel that stores a large frame. Unlike a copy from the host's stack, a launch can
  /// be captured in a CUDA graph.
  void addFrameStorer();

  /// The address of the block's shared memory, whose size is given at launch.
  mlir::Value emitShared(Emitter &inside);
  /// Takes over the constants and tables that the kernels name.
  void takeGlobals(mlir::SymbolTable &host);

  mlir::Type pointerType() { return mlir::LLVM::LLVMPointerType::get(b.getContext()); }

private:
  Emitter b;
  mlir::gpu::GPUModuleOp module;
  mlir::SymbolTable symbols;
};

} // namespace sluice
