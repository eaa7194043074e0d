#include "Aot/Link.h"
#include "Fail.h"
#include "Files/TemporaryFolder.h"

#include "lld/Common/Driver.h"
#include "llvm/Object/ArchiveWriter.h"

#include <dlfcn.h>
#include <gnu/lib-names.h>
#include <link.h>
#include <mutex>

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

static void runLinker(ArrayRef<std::string> arguments) {
  // lld keeps its state in globals.
  static std::mutex mutex;
  std::scoped_lock lock(mutex);
  std::string log;
  raw_string_ostream stream(log);
  auto pointers = map_to_vector(arguments, std::mem_fn(&std::string::c_str));
  if (lld::lldMain(pointers, stream, stream, {{lld::Gnu, &lld::elf::link}}).retCode != 0)
    fail("cannot link the shared library: " + StringRef(log).split('\n').first);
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

std::string linkSharedLibrary(StringRef object, StringRef runtime, StringRef fileName) {
  TemporaryFolder folder;
  std::string graphPath = folder.write("graph.o", object);
  std::string runtimePath = folder.write("runtime.o", runtime);
  // lld ends the process if its write fails, so the room is tried first.
  constexpr size_t linkersOwnBytes = 16 << 10;
  std::string libraryPath = folder.write(
      "library.so", std::string(object.size() + runtime.size() + linkersOwnBytes, '\0'));
  // `nodelete`: the pool's threads outlive a dlclose.
  runLinker({"ld.lld",
             "-shared",
             "-Bsymbolic",
             "--gc-sections",
             "--eh-frame-hdr",
             "--no-undefined",
             "--threads=1",
             "--no-mmap-output-file",
             "-z",
             "nodelete",
             "-z",
             "now",
             ("--soname=" + fileName).str(),
             "-o",
             libraryPath,
             graphPath,
             runtimePath,
             findSystemLibrary(LIBC_SO),
             "--as-needed",
             findSystemLibrary(LIBM_SO),
             findSystemLibrary(LIBDL_SO)});
  return folder.read("library.so");
}

} // namespace sluice
