#include "Image.h"

#include <cstdio>
#include <cstring>
#include <sys/mman.h>

namespace sluice::python {

/// The loader takes a path that it has seen for the same library, and descriptors get reused. So
/// each path spells a count, in `./` and `/`.
static std::string freshPath(int descriptor) {
  static uint64_t loads = 0;
  std::string path = "/proc/self/fd/";
  for (uint64_t rest = ++loads; rest > 0; rest /= 2)
    path += rest % 2 ? "./" : "/";
  return path + std::to_string(descriptor);
}

int createMemoryFile() {
  int descriptor = memfd_create("sluice", MFD_CLOEXEC);
  if (descriptor < 0)
    throw Error(std::string("cannot create a file in memory: ") + strerror(errno));
  return descriptor;
}

Library loadImage(std::string_view image, const std::string &name) {
  int descriptor = createMemoryFile();
  std::unique_ptr<FILE, int (*)(FILE *)> file(fdopen(descriptor, "w"), fclose);
  if (!file || fwrite(image.data(), 1, image.size(), file.get()) != image.size() ||
      fflush(file.get()) != 0)
    throw Error("cannot load " + name + ": " + strerror(errno));
  std::string path = freshPath(descriptor);
  try {
    return Library::load(path);
  } catch (const Error &error) {
    std::string message = error.what();
    if (size_t place = message.find(path); place != std::string::npos)
      message.replace(place, path.size(), name);
    throw Error(message);
  }
}

} // namespace sluice::python
