// NumPy's `.npy` format, versions 1 to 3.
#pragma once

#include "Files/MappedFile.h"

namespace sluice {

constexpr llvm::StringLiteral npyMagic = "\x93NUMPY";

bool isNpy(const MappedFile &file);
/// Fortran order and big-endian data are converted, which copies them.
Tensor readNpy(const MappedFile &file);
/// What goes before the tensor's bytes.
std::string npyHeader(const Tensor &tensor);

} // namespace sluice
