#pragma once

#include "Compile/CpuTarget.h"
#include "Compile/Entries.h"

namespace sluice {

/// A graph as one optimised LLVM module. The JIT loads its object file and AOT links the same one.
class Artifact {
public:
  Artifact(const Graph &graph, const CompileOptions &options);

  const std::vector<EntryInfo> &entries() const { return entryInfos; }
  const llvm::Module &llvmModule() const { return *module; }
  std::string generate(llvm::CodeGenFileType type) { return backend.generate(*module, type); }

private:
  CpuBackend backend;
  llvm::LLVMContext context;
  std::unique_ptr<llvm::Module> module;
  std::vector<EntryInfo> entryInfos;
};

/// The signatures of a graph's entries, without generating code.
std::vector<EntryInfo> readEntries(const Graph &graph, const CompileOptions &options);

/// Refuses options that make no sense, before any work is done.
void checkOptions(const CompileOptions &options);

/// The name that a graph gives its files.
std::string stemOf(const Graph &graph);

} // namespace sluice
