#include "Compile/CudaToolkit.h"
#include "Fail.h"
#include "Files/MemoryFile.h"

#include "llvm/Support/Errno.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/Process.h"
#include "llvm/Support/Program.h"

#include <csignal>
#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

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

/// True if the program succeeds. It is killed if this process ends first, which LLVM's own way to
/// run a program cannot arrange.
static bool runProgram(ArrayRef<std::string> command, const std::string &log) {
  SmallVector<char *> arguments;
  for (const std::string &word : command)
    arguments.push_back(const_cast<char *>(word.c_str()));
  arguments.push_back(nullptr);
  pid_t parent = getpid(), child = fork();
  if (child == 0) {
    int output = open(log.c_str(), O_WRONLY);
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && getppid() == parent &&
        dup2(output, STDOUT_FILENO) >= 0 && dup2(output, STDERR_FILENO) >= 0)
      execv(arguments.front(), arguments.data());
    _exit(EXIT_FAILURE);
  }
  int status = 0;
  if (child < 0 || sys::RetryAfterSignal(-1, waitpid, child, &status, 0) < 0)
    orFail(errnoAsErrorCode(), "run " + command.front());
  return WIFEXITED(status) && WEXITSTATUS(status) == 0;
}

std::optional<std::string> assemblePtx(StringRef ptx, int capability) {
  std::optional<std::string> ptxas = findInToolkit("bin/ptxas");
  if (!ptxas)
    return std::nullopt;
  std::string arch = "sm_" + std::to_string(capability);
  MemoryFile output, log;
  auto assembles = [&](StringRef text) {
    return runProgram({*ptxas, "-arch", arch, MemoryFile(text).path(), "-o", output.path()},
                      log.path());
  };
  if (assembles(ptx))
    return output.read();
  std::string reason = StringRef(log.read()).split('\n').first.str();
  // A toolkit that is too old for this version of PTX, or for this architecture, refuses even a
  // module with no kernels. The driver then compiles the PTX, as it does with no toolkit.
  if (!assembles(ptx.take_front(ptx.find('\n', ptx.find(".address_size")) + 1)))
    return std::nullopt;
  fail(*ptxas + " cannot assemble the kernels for " + arch + ": " + reason);
}

} // namespace sluice
