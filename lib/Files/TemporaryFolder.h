#pragma once

#include "llvm/ADT/SmallString.h"

#include <string>

namespace sluice {

/// A private folder for the files that a linker or an assembler needs. It goes with this object.
class TemporaryFolder {
public:
  TemporaryFolder();
  TemporaryFolder(const TemporaryFolder &) = delete;
  ~TemporaryFolder();

  std::string pathOf(llvm::StringRef name) const;
  /// Returns the file's path.
  std::string write(llvm::StringRef name, llvm::StringRef bytes) const;
  std::string read(llvm::StringRef name) const;

private:
  llvm::SmallString<128> folder;
};

} // namespace sluice
