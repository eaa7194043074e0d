// Small tensors as text, such as `[[1, 2], [3, nan]]`. JSON and what Python, NumPy and PyTorch
// print are read too.
#pragma once

#include "Files/Tensor.h"

namespace sluice {

/// True if `text` starts as a list, a number or a truth value does.
bool looksLikeTensorText(llvm::StringRef text);
Tensor parseTensorText(llvm::StringRef text, DLDataType dtype);
/// Leaves out the middle of long axes in a large tensor.
std::string toText(const Tensor &tensor);

} // namespace sluice
