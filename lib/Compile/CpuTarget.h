// The x86-64 back end: which instruction sets to build, and LLVM IR to machine code.
#pragma once

#include "Compile/Backend.h"

#include "sluice/compiler.h"

namespace sluice {

struct CpuArch {
  int level; ///< 3 for x86-64-v3.
  int vectorBits;
  std::string tuning;
  /// It uses the VNNI of its level.
  bool hasByteDots = false;
};

/// Best first, each once. For code that `multipliesBytes`, a named level comes with VNNI and
/// without, and `native` as this CPU is.
std::vector<CpuArch> resolveCpuArchs(const CompileOptions &options, bool multipliesBytes = false);

/// Sets the instruction set of one function. Code that is given none runs on any x86-64.
void buildForArch(llvm::Function &function, const CpuArch &arch);

class CpuBackend : public Backend {
public:
  CpuBackend();

  void optimize(llvm::Module &module) const;
};

} // namespace sluice
