#include "Files/MemoryFile.h"
#include "Fail.h"

#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/raw_ostream.h"

#include <sys/mman.h>
#include <unistd.h>

using namespace llvm;

namespace sluice {

MemoryFile::MemoryFile(StringRef bytes) : descriptor(memfd_create("sluice", /*flags=*/0)) {
  if (descriptor < 0)
    orFail(errnoAsErrorCode(), "create a temporary file");
  raw_fd_ostream out(descriptor, /*shouldClose=*/false, /*unbuffered=*/true);
  out << bytes;
  std::error_code error = out.error();
  out.clear_error();
  if (error)
    close(descriptor);
  orFail(error, "write a temporary file");
}

MemoryFile::~MemoryFile() { close(descriptor); }

std::string MemoryFile::read() const {
  auto file = MemoryBuffer::getFile(path());
  orFail(file.getError(), "read a temporary file");
  return (*file)->getBuffer().str();
}

} // namespace sluice
