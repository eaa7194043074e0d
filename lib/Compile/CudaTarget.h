// The NVPTX back end: which cards to build for, and the kernels' LLVM IR to PTX and machine code.
#pragma once

#include "Compile/Backend.h"

#include "sluice/compiler.h"

namespace sluice {

/// Such as 90 for sm_90. Newest first, each once.
std::vector<int> resolveCudaArchs(const CompileOptions &options);

/// The kernels of a library in one form.
struct DeviceImage {
  int capability;
  bool isPtx;
  std::string bytes;
};

class CudaBackend : public Backend {
public:
  /// The PTX is for the oldest of `archs`, and so runs on all of them.
  explicit CudaBackend(std::vector<int> archs);

  /// Calls of libdevice stay calls.
  void optimize(llvm::Module &module) const;
  std::string generatePtx(const llvm::Module &module) const;
  /// Best first. With `assembles` and a toolkit, machine code for each architecture comes before
  /// the PTX, and saves the driver from compiling that.
  std::vector<DeviceImage> generateImages(const llvm::Module &module, bool assembles) const;

private:
  void linkLibdevice(llvm::Module &module) const;

  std::vector<int> archs;
};

} // namespace sluice
