#pragma once

#include "sluice/abi.h"
#include "sluice/error.h"

#include <memory>
#include <span>
#include <string>
#include <string_view>

namespace sluice {

/// Compiled code that is ready to call through the C ABI. Its entries live as long as any copy.
class Library {
public:
  /// Opens a shared library that `sluice compile` wrote. Like any dlopen, this trusts the file.
  static Library load(const std::string &path);

  /// `owner` keeps the code that `description` points to alive.
  Library(const SluiceLibrary &description, std::shared_ptr<void> owner);

  std::span<const SluiceEntry *const> entries() const;
  /// With no name, the only entry.
  const SluiceEntry &entry(std::string_view name = {}) const;

private:
  const SluiceLibrary *description;
  std::shared_ptr<void> owner;
};

} // namespace sluice
