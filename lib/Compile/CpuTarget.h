// The CPU back end: which instruction sets to build, and LLVM IR to machine code.
#pragma once

#include "Compile/Backend.h"
#include "Cpu/Target.h"

#include "sluice/compiler.h"

namespace sluice {

struct CpuArch {
  const CpuTarget *target;
  int vectorBits;
  std::string tuning;
  bool hasByteDots = false;
};

/// Best first, each once, and all of one triple. For code that `multipliesBytes`, a named target
/// comes with its `ByteDots` and without, and `native` as this CPU is.
std::vector<CpuArch> resolveCpuArchs(const CompileOptions &options, bool multipliesBytes = false);

/// The targets of this machine's triple, the oldest first.
std::vector<const CpuTarget *> hostTargets();
/// The oldest target of the CPU code that these options give.
const CpuTarget &baseTargetOf(const CompileOptions &options);
bool isForeign(const CpuTarget &target);
/// Refuses code that this process is to run, but cannot.
void requireOwnTriple(const CompileOptions &options);

/// Sets the instruction set of one function. Code that is given none runs on any CPU of the triple.
void buildForArch(llvm::Function &function, const CpuArch &arch);

class CpuBackend : public Backend {
public:
  explicit CpuBackend(const CpuTarget &target);

  void optimize(llvm::Module &module) const;
};

} // namespace sluice
