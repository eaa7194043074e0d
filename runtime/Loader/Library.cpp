#include "sluice/library.h"
#include "Processor.h"
#include "sluice/model.h"

#include <cerrno>
#include <cstring>
#include <dlfcn.h>
#include <elf.h>
#include <filesystem>
#include <fstream>

namespace sluice {

/// The loader maps a file that is cut short without complaint, and the process dies on first use.
static void requireWholeFile(const std::string &path) {
  auto refusal = [&](const std::string &reason) {
    return Error("cannot load " + path + ": " + reason);
  };
  std::error_code error;
  uintmax_t size = std::filesystem::file_size(path, error);
  if (error)
    throw refusal(error.message());
  std::ifstream file(path, std::ios::binary);
  if (!file)
    throw refusal(strerror(errno));
  Elf64_Ehdr header;
  if (!file.read(reinterpret_cast<char *>(&header), sizeof header) ||
      memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 || header.e_ident[EI_CLASS] != ELFCLASS64 ||
      header.e_machine != runtime::ownMachine)
    throw refusal(std::string("it is not an ") + runtime::machineName + " shared library");
  // Linkers write the table of sections last.
  if (header.e_shoff > size || size - header.e_shoff < header.e_shnum * sizeof(Elf64_Shdr))
    throw refusal("the file is cut short");
}

Library Library::load(const std::string &path) {
  requireWholeFile(path);
  // Without a slash, dlopen would search the system's folders.
  std::string file = path.find('/') == std::string::npos ? "./" + path : path;
  void *handle = dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (!handle)
    throw Error(std::string("cannot load ") + dlerror());
  std::shared_ptr<void> owner(handle, dlclose);
  const auto *description = static_cast<const SluiceLibrary *>(dlsym(handle, "sluice_library"));
  if (!description)
    throw Error(path + " is not a library that Sluice compiled");
  if (description->abi_version > SLUICE_MODEL_ABI_VERSION)
    throw Error(path + " has ABI version " + std::to_string(description->abi_version) +
                ", but this Sluice knows versions up to " +
                std::to_string(SLUICE_MODEL_ABI_VERSION));
  return {*description, std::move(owner)};
}

Library::Library(const SluiceLibrary &description, std::shared_ptr<void> owner)
    : description(&description), owner(std::move(owner)) {}

std::span<const SluiceEntry *const> Library::entries() const {
  return {description->entries, static_cast<size_t>(description->num_entries)};
}

const SluiceEntry &Library::entry(std::string_view name) const {
  std::string names;
  for (const SluiceEntry *entry : entries()) {
    if (name == entry->name || (name.empty() && entries().size() == 1))
      return *entry;
    names += (names.empty() ? "" : ", ") + std::string(entry->name);
  }
  throw Error((name.empty() ? "there are several entries"
                            : "there is no entry '" + std::string(name) + "'") +
              "; name one of: " + names);
}

} // namespace sluice
