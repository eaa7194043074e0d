#pragma once

#include "Onnx/Import.h"

namespace sluice {

/// Writes a model, or a part of it, as `NAME.mlir` and `NAME.safetensors`. `-` is standard input.
void convertCommand(const std::string &path, const std::string &folder, OnnxOptions options);

/// All of standard input, as a file of this name.
MappedFile readStandardInput(const std::string &name);

} // namespace sluice
