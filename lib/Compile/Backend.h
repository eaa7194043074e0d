#pragma once

#include "llvm/IR/Module.h"
#include "llvm/Support/CodeGen.h"
#include "llvm/Target/TargetMachine.h"

namespace sluice {

/// LLVM IR to code for one kind of processor, whose target must be initialised.
class Backend {
public:
  /// The code generator leaves out the pass of this name, if there is one.
  Backend(llvm::StringRef triple, llvm::StringRef cpu, llvm::StringRef features,
          llvm::StringRef skippedPass);

  void adopt(llvm::Module &module) const;
  /// `pipeline` is in the syntax of `opt -passes`.
  void runPasses(llvm::Module &module, llvm::StringRef pipeline) const;
  void runPasses(llvm::Function &function, llvm::StringRef pipeline) const;
  std::string generate(llvm::Module &module, llvm::CodeGenFileType type) const;

private:
  std::unique_ptr<llvm::TargetMachine> machine;
  llvm::StringRef skippedPass;
};

} // namespace sluice
