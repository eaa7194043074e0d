#include "Loader/OpenFile.h"

#include "sluice/error.h"

#include <cerrno>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <system_error>
#include <unistd.h>

namespace sluice {

static Error cannotRead(const std::string &path,
                        const std::string &reason = std::generic_category().message(errno)) {
  return Error("cannot read " + path + ": " + reason);
}

// Without O_NONBLOCK, a pipe would wait for its writer before it could be refused.
OpenFile::Descriptor::Descriptor(const std::string &path)
    : number(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
  if (number < 0)
    throw cannotRead(path);
}

OpenFile::Descriptor::~Descriptor() { close(number); }

OpenFile::OpenFile(const std::string &path)
    : path(path), descriptor(path), mapping(map()), index(path, {mapping.get(), fileSize}) {}

std::shared_ptr<char> OpenFile::map() {
  struct stat status;
  if (fstat(descriptor.number, &status) != 0)
    throw cannotRead(path);
  if (!S_ISREG(status.st_mode))
    throw cannotRead(path, "it is not a regular file");
  fileSize = status.st_size;
  if (fileSize == 0)
    return nullptr;
  void *bytes = mmap(nullptr, fileSize, PROT_READ, MAP_SHARED, descriptor.number, 0);
  if (bytes == MAP_FAILED)
    throw cannotRead(path);
  return {static_cast<char *>(bytes), [size = fileSize](char *start) { munmap(start, size); }};
}

void OpenFile::read(uint64_t offset, size_t size, char *destination) const {
  for (size_t done = 0; done < size;) {
    ssize_t count = pread(descriptor.number, destination + done, size - done,
                          static_cast<off_t>(offset + done));
    if (count == 0)
      throw cannotRead(path, "the file has been cut short");
    if (count < 0 && errno != EINTR)
      throw cannotRead(path);
    done += std::max<ssize_t>(count, 0);
  }
}

} // namespace sluice
