#include "Aot/Link.h"
#include "Fail.h"
#include "Files/MemoryFile.h"

#include "lld/Common/Driver.h"
#include "llvm/Object/ArchiveWriter.h"
#include "llvm/Support/FileSystem.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <future>
#include <gnu/lib-names.h>
#include <link.h>
#include <mutex>
#include <unistd.h>

LLD_HAS_DRIVER(elf)

using namespace llvm;

namespace sluice {

/// Where the loader finds a library of the C runtime.
static std::string findSystemLibrary(const char *name) {
  void *handle = dlopen(name, RTLD_LAZY);
  link_map *map = nullptr;
  if (!handle || dlinfo(handle, RTLD_DI_LINKMAP, static_cast<void *>(&map)) != 0)
    fail(Twine("cannot find ") + name);
  std::string path = map->l_name;
  dlclose(handle);
  return path;
}

/// Gives the linker's output. That comes through a pipe, since for a file lld wants a folder.
static std::string runLinker(std::vector<std::string> arguments) {
  // lld keeps its state in globals.
  static std::mutex mutex;
  std::scoped_lock lock(mutex);
  int ends[2];
  if (pipe2(ends, O_CLOEXEC) != 0)
    orFail(errnoAsErrorCode(), "link the shared library");
  auto reader = std::async(std::launch::async, [source = ends[0]] {
    SmallString<0> bytes;
    consumeError(sys::fs::readNativeFileToEOF(source, bytes));
    close(source);
    return std::string(bytes);
  });
  append_values(arguments, "-o", pathOfDescriptor(ends[1]));
  std::string log;
  raw_string_ostream stream(log);
  auto pointers = map_to_vector(arguments, std::mem_fn(&std::string::c_str));
  int status = lld::lldMain(pointers, stream, stream, {{lld::Gnu, &lld::elf::link}}).retCode;
  close(ends[1]);
  std::string output = reader.get();
  if (status != 0)
    fail("cannot link the shared library: " + StringRef(log).split('\n').first);
  return output;
}

std::string linkStaticLibrary(StringRef object, StringRef runtime) {
  NewArchiveMember members[] = {MemoryBufferRef(object, "graph.o"),
                                MemoryBufferRef(runtime, "runtime.o")};
  return orFail(writeArchiveToBuffer(members, SymtabWritingMode::NormalSymtab,
                                     object::Archive::K_GNU,
                                     /*Deterministic=*/true, /*Thin=*/false),
                "build the static library")
      ->getBuffer()
      .str();
}

std::string linkSharedLibrary(StringRef object, StringRef runtime, StringRef fileName,
                              bool staysLoaded) {
  MemoryFile graphFile(object), runtimeFile(runtime);
  std::vector<std::string> arguments{"ld.lld",
                                     "-shared",
                                     "-Bsymbolic",
                                     "--gc-sections",
                                     "--eh-frame-hdr",
                                     "--no-undefined",
                                     "--threads=1",
                                     "--no-mmap-output-file",
                                     "-z",
                                     "now",
                                     ("--soname=" + fileName).str(),
                                     graphFile.path(),
                                     runtimeFile.path(),
                                     findSystemLibrary(LIBC_SO),
                                     "--as-needed",
                                     findSystemLibrary(LIBM_SO),
                                     findSystemLibrary(LIBDL_SO)};
  if (staysLoaded)
    append_values(arguments, "-z", "nodelete");
  return runLinker(std::move(arguments));
}

} // namespace sluice
