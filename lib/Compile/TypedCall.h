#pragma once

#include "Compile/Entries.h"

#include "llvm/IR/Module.h"

namespace sluice {

/// Adds the exported `<symbol>_run`, which has a parameter for each argument of the entry. It puts
/// them into an array for `call`, the entry's `<symbol>_call`.
void addTypedCall(llvm::Module &module, const EntryInfo &entry, llvm::Function &call);

} // namespace sluice
