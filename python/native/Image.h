#pragma once

#include "sluice/library.h"

namespace sluice::python {

/// Loads a shared library from memory, so that its file may change or go, or lie where nothing may
/// be executed. Errors call it `name`.
Library loadImage(std::string_view image, const std::string &name);

/// The descriptor of an empty file that is in no folder.
int createMemoryFile();

} // namespace sluice::python
