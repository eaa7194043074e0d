// The x86-64 back end: which instruction sets to build, and LLVM IR to machine code.
#pragma once

#include "sluice/compiler.h"

#include "llvm/IR/Module.h"
#include "llvm/Support/CodeGen.h"
#include "llvm/Target/TargetMachine.h"

namespace sluice {

struct CpuArch {
  int level; ///< 3 for x86-64-v3.
  int vectorBits;
  std::string tuning;
};

/// Best first, each once.
std::vector<CpuArch> resolveCpuArchs(const CompileOptions &options);

/// Sets the instruction set of one function. Code that is given none runs on any x86-64.
void buildForArch(llvm::Function &function, const CpuArch &arch);

class CpuBackend {
public:
  CpuBackend();

  void adopt(llvm::Module &module) const;
  void optimize(llvm::Module &module) const;
  std::string generate(llvm::Module &module, llvm::CodeGenFileType type) const;

private:
  std::unique_ptr<llvm::TargetMachine> machine;
};

} // namespace sluice
