// The two things that the compiler takes from NVIDIA's toolkit, if the machine has one. It looks in
// $CUDA_HOME alone if that is set, and otherwise beside the `ptxas` on the path and in
// /usr/local/cuda.
#pragma once

#include "llvm/ADT/StringRef.h"

#include <optional>
#include <string>

namespace sluice {

/// The bitcode of math functions that have no instruction.
std::optional<std::string> findLibdevice();

/// PTX as machine code for one architecture. Nothing if there is no `ptxas` that knows it.
std::optional<std::string> assemblePtx(llvm::StringRef ptx, int capability);

} // namespace sluice
