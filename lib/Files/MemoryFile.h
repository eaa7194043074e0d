#pragma once

#include "llvm/ADT/StringRef.h"

#include <string>

namespace sluice {

/// A path that opens the same file as a descriptor, in this process and in children that inherit
/// it.
inline std::string pathOfDescriptor(int descriptor) {
  return "/proc/self/fd/" + std::to_string(descriptor);
}

/// A file for a linker or an assembler to read or write. It is in no folder, so nothing is left of
/// it however the process ends.
class MemoryFile {
public:
  explicit MemoryFile(llvm::StringRef bytes = {});
  MemoryFile(const MemoryFile &) = delete;
  ~MemoryFile();

  std::string path() const { return pathOfDescriptor(descriptor); }
  std::string read() const;

private:
  int descriptor;
};

} // namespace sluice
