#include "Compile/CudaToolkit.h"
#include "Fail.h"
#include "Files/TemporaryFolder.h"

#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/Process.h"
#include "llvm/Support/Program.h"

using namespace llvm;

namespace sluice {

static std::vector<std::string> toolkitFolders() {
  if (std::optional<std::string> home = sys::Process::GetEnv("CUDA_HOME"); home && !home->empty())
    return {*home};
  std::vector<std::string> folders;
  SmallString<128> real;
  if (ErrorOr<std::string> ptxas = sys::findProgramByName("ptxas");
      ptxas && !sys::fs::real_path(*ptxas, real))
    folders.push_back(sys::path::parent_path(sys::path::parent_path(real)).str());
  folders.emplace_back("/usr/local/cuda");
  return folders;
}

static std::optional<std::string> findInToolkit(StringRef file) {
  for (const std::string &folder : toolkitFolders())
    if (std::string path = (folder + "/" + file).str(); sys::fs::exists(path))
      return path;
  return std::nullopt;
}

std::optional<std::string> findLibdevice() {
  return findInToolkit("nvvm/libdevice/libdevice.10.bc");
}

std::optional<std::string> assemblePtx(StringRef ptx, int capability) {
  std::optional<std::string> ptxas = findInToolkit("bin/ptxas");
  if (!ptxas)
    return std::nullopt;
  TemporaryFolder folder;
  std::string arch = "sm_" + std::to_string(capability), reason;
  std::string input = folder.write("kernels.ptx", ptx), output = folder.pathOf("kernels.cubin");
  std::string log = folder.pathOf("log");
  int status = sys::ExecuteAndWait(*ptxas, {*ptxas, "-arch", arch, input, "-o", output},
                                   std::nullopt, {"", log, log}, 0, 0, &reason);
  if (status != 0)
    fail(*ptxas + " cannot assemble the kernels for " + arch + ": " +
         (reason.empty() ? StringRef(folder.read("log")).split('\n').first.str() : reason));
  return folder.read("kernels.cubin");
}

} // namespace sluice
