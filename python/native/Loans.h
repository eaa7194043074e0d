// Orders the default stream, on which a framework without streams is served, with that framework's
// own work. Each function needs the GIL.
#pragma once

#include <nanobind/nanobind.h>

namespace sluice::python {

/// Keeps `borrowed` alive until the default stream of the current context has done its present
/// work.
void keepWhileRunning(nanobind::object borrowed);
void releaseFinishedLoans();

/// Has a stream wait for the present work of the device's default stream.
void followDefaultStream(int device, uintptr_t stream);

} // namespace sluice::python
