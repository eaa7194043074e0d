#pragma once

#include "Compile/CudaTarget.h"
#include "Compile/Entries.h"
#include "Llvm/Frame.h"

#include "llvm/IR/Module.h"

namespace sluice {

/// The code of all entries for one instruction set.
struct VariantInfo {
  int cpuLevel;
  bool needsByteDots;
  /// Follows the name of each function in the LLVM module.
  std::string suffix;
  struct Plan {
    std::string function;
    FrameLayout layout;
  };
  /// One for each entry, and after that of a model one for what prepares its weights.
  std::vector<Plan> plans = {};
  std::vector<std::string> checkMessages = {};
};

/// The functions that an entry exports, each `<symbol>_<name>` and a jump into the runtime.
struct EntryFunction {
  llvm::StringLiteral name;
  /// The last parameter of a query. `call` has none.
  llvm::StringLiteral answer;
  llvm::StringLiteral runtimeSymbol;
  void *implementation;
};
llvm::ArrayRef<EntryFunction> entryFunctions(Target target);

/// The same for what a model's entry has beside those.
llvm::ArrayRef<EntryFunction> modelFunctions();

/// The `SluiceLibrary` of an artifact.
constexpr llvm::StringLiteral librarySymbol = "sluice_library";

/// Adds the structures of `abi.h` and `Program.h`, and the exported functions, to the module that
/// holds the variants' code. With `images`, the kernels are a GPU's.
void addDescription(llvm::Module &module, llvm::ArrayRef<EntryInfo> entries,
                    llvm::ArrayRef<VariantInfo> variants, llvm::ArrayRef<DeviceImage> images,
                    int defaultThreads);

} // namespace sluice
