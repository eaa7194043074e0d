#pragma once

#include "Compile/CpuTarget.h"
#include "Compile/CudaTarget.h"
#include "Compile/Description.h"

#include "mlir/IR/BuiltinOps.h"

namespace sluice {

class Session;

/// A graph as optimised LLVM IR. The JIT loads its object file and AOT links the same one.
class Artifact {
public:
  Artifact(const Graph &graph, const CompileOptions &options);

  Target target() const { return device ? Target::Cuda : Target::Cpu; }
  const std::vector<EntryInfo> &entries() const { return entryInfos; }

  // Only one of these may be called, once.
  std::string generateObject(bool assemblesPtx);
  /// Of the module that holds the kernels.
  std::string generateLlvmText();
  std::string generateAssembly();

private:
  void addCpuVariant(Session &session, mlir::ModuleOp linalg, const CpuArch &arch);
  void addCudaVariant(Session &session, mlir::ModuleOp linalg);
  void addHostCode(Session &session, mlir::ModuleOp lowered, const CpuArch &arch);
  std::unique_ptr<llvm::Module> translate(Session &session, mlir::Operation *lowered,
                                          const Backend &target);

  CpuBackend backend;
  std::optional<CudaBackend> deviceBackend;
  llvm::LLVMContext context;
  /// The code for the host, and for a GPU if that is the target.
  std::unique_ptr<llvm::Module> module, device;
  std::vector<EntryInfo> entryInfos;
  std::vector<VariantInfo> variants;
  int defaultThreads;
};

/// The signatures of a graph's entries, without generating code.
std::vector<EntryInfo> readEntries(const Graph &graph, const CompileOptions &options);

/// Refuses options that make no sense, before any work is done.
void checkOptions(const CompileOptions &options);

/// The name that a graph gives its files.
std::string stemOf(const Graph &graph);
std::string weightsFileOf(const Graph &graph);

} // namespace sluice
