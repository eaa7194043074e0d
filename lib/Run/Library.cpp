#include "sluice/library.h"

#include "Fail.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Object/ELFObjectFile.h"

#include <dlfcn.h>

using namespace llvm;

namespace sluice {

/// The loader maps a file that is cut short without complaint, and the process dies on first use.
static void requireWholeFile(const std::string &path) {
  auto binary = orFail(object::ObjectFile::createObjectFile(path), "load " + path);
  if (!isa<object::ELF64LEObjectFile>(binary.getBinary()))
    fail("cannot load " + path + ": it is not an x86-64 shared library");
}

Library Library::load(const std::string &path) {
  requireWholeFile(path);
  // Without a slash, dlopen would search the system's folders.
  std::string file = StringRef(path).contains('/') ? path : "./" + path;
  void *handle = dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (!handle)
    fail(Twine("cannot load ") + dlerror());
  std::shared_ptr<void> owner(handle, dlclose);
  const auto *description = static_cast<const SluiceLibrary *>(dlsym(handle, "sluice_library"));
  if (!description)
    fail(path + " is not a library that Sluice compiled");
  if (description->abi_version > SLUICE_ABI_VERSION)
    fail(path + " has ABI version " + Twine(description->abi_version) +
         ", but this Sluice knows versions up to " + Twine(SLUICE_ABI_VERSION));
  return {*description, std::move(owner)};
}

Library::Library(const SluiceLibrary &description, std::shared_ptr<void> owner)
    : description(&description), owner(std::move(owner)) {}

std::span<const SluiceEntry *const> Library::entries() const {
  return {description->entries, static_cast<size_t>(description->num_entries)};
}

const SluiceEntry &Library::entry(std::string_view name) const {
  SmallVector<StringRef> names;
  for (const SluiceEntry *entry : entries()) {
    if (name == entry->name || (name.empty() && entries().size() == 1))
      return *entry;
    names.push_back(entry->name);
  }
  fail((name.empty() ? "there are several entries"
                     : "there is no entry '" + std::string(name) + "'") +
       "; name one of: " + join(names, ", "));
}

} // namespace sluice
