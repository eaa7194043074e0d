// NumPy's own DLPack export is slow, and refuses bf16 and the other byte order.
#pragma once

#include "Framework.h"

namespace sluice::python::numpy {

/// Call it before the others. Until then the package does not import NumPy.
void load();
void read(Operand &operand);
/// An array like `tensor`, whose data it sets.
nb::object allocate(DLTensor &tensor);

} // namespace sluice::python::numpy
