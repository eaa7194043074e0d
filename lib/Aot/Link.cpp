#include "Aot/Link.h"
#include "Fail.h"
#include "Files/MemoryFile.h"

#include "lld/Common/Driver.h"
#include "llvm/Object/ArchiveWriter.h"
#include "llvm/Object/ObjectFile.h"
#include "llvm/Support/FileSystem.h"

#include <deque>
#include <dlfcn.h>
#include <elf.h>
#include <fcntl.h>
#include <future>
#include <mutex>
#include <unistd.h>

LLD_HAS_DRIVER(elf)

using namespace llvm;

namespace sluice {

/// A shared library with a name and no symbols, for the same machine as `object`. Linking against
/// glibc itself would bind each symbol to that glibc's newest version of it.
static std::string makeStub(StringRef name, StringRef object) {
  struct Stub {
    Elf64_Ehdr header;
    Elf64_Shdr sections[4];
    Elf64_Sym symbols[1];
    Elf64_Dyn dynamic[2];
    char names[32];
  } stub = {};
  memcpy(&stub.header, object.data(), sizeof stub.header);
  stub.header.e_type = ET_DYN;
  stub.header.e_shoff = offsetof(Stub, sections);
  stub.header.e_shnum = std::size(stub.sections);
  stub.header.e_shstrndx = 1;
  auto section = [](Elf64_Word type, size_t offset, size_t size, size_t entrySize) {
    return Elf64_Shdr{0, type, 0, 0, offset, size, /*sh_link=*/1, /*sh_info=*/1, 8, entrySize};
  };
  stub.sections[1] = section(SHT_STRTAB, offsetof(Stub, names), sizeof stub.names, 0);
  stub.sections[2] =
      section(SHT_DYNSYM, offsetof(Stub, symbols), sizeof stub.symbols, sizeof(Elf64_Sym));
  stub.sections[3] =
      section(SHT_DYNAMIC, offsetof(Stub, dynamic), sizeof stub.dynamic, sizeof(Elf64_Dyn));
  stub.dynamic[0] = {DT_SONAME, {1}};
  copy(name, stub.names + 1);
  return {reinterpret_cast<const char *>(&stub), sizeof stub};
}

/// The stubs define nothing, so the linker cannot tell when LLVM has called a helper that only a C
/// compiler's own library has. Such a library would not load.
static void requireOnlyGlibc(StringRef object) {
  // A search in libm goes on into libc.
  static void *const glibc = dlopen("libm.so.6", RTLD_LAZY);
  auto file = orFail(object::ObjectFile::createObjectFile({object, "graph.o"}), "read the code");
  for (const object::SymbolRef &symbol : file->symbols()) {
    std::string name = cantFail(symbol.getName()).str();
    bool isNeeded = cantFail(symbol.getFlags()) & object::SymbolRef::SF_Undefined;
    if (isNeeded && !name.starts_with("sluice_runtime") && !dlsym(glibc, name.c_str()))
      fail("cannot link the library: its code calls '" + name + "', which glibc lacks");
  }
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
  requireOnlyGlibc(object);
  MemoryFile graphFile(object), runtimeFile(runtime);
  std::vector<std::string> arguments{"ld.lld",
                                     "-shared",
                                     "-Bsymbolic",
                                     "--gc-sections",
                                     "--eh-frame-hdr",
                                     "--threads=1",
                                     "--no-mmap-output-file",
                                     "-z",
                                     "now",
                                     ("--soname=" + fileName).str(),
                                     graphFile.path(),
                                     runtimeFile.path()};
  // Before glibc 2.34, threads and `dlopen` had libraries of their own.
  std::deque<MemoryFile> stubs;
  for (StringRef name : {"libc.so.6", "libm.so.6", "libpthread.so.0", "libdl.so.2"})
    arguments.push_back(stubs.emplace_back(makeStub(name, object)).path());
  if (staysLoaded)
    append_values(arguments, "-z", "nodelete");
  return runLinker(std::move(arguments));
}

} // namespace sluice
