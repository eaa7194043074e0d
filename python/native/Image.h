#pragma once

#include "sluice/library.h"

namespace sluice::python {

/// Loads a shared library from memory, so that its file may change or go, or lie where nothing may
/// be executed. Errors call it `name`.
Library loadImage(std::string_view image, const std::string &name);

} // namespace sluice::python
