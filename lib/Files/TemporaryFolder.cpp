#include "Files/TemporaryFolder.h"
#include "Fail.h"
#include "Files/StagedFiles.h"

#include "llvm/Support/FileSystem.h"
#include "llvm/Support/MemoryBuffer.h"

using namespace llvm;

namespace sluice {

TemporaryFolder::TemporaryFolder() {
  orFail(sys::fs::createUniqueDirectory("sluice", folder), "create a temporary folder");
}

TemporaryFolder::~TemporaryFolder() { (void)sys::fs::remove_directories(folder); }

std::string TemporaryFolder::pathOf(StringRef name) const { return (folder + "/" + name).str(); }

std::string TemporaryFolder::write(StringRef name, StringRef bytes) const {
  std::string path = pathOf(name);
  StagedFiles files;
  files.add(path, {bytes});
  files.commit();
  return path;
}

std::string TemporaryFolder::read(StringRef name) const {
  auto file = MemoryBuffer::getFile(pathOf(name));
  orFail(file.getError(), "read " + pathOf(name));
  return (*file)->getBuffer().str();
}

} // namespace sluice
