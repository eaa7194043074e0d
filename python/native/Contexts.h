// The threads, streams and workspaces that calls run with. Each function needs the GIL.
#pragma once

#include "Cuda/Scopes.h"

#include "sluice/error.h"

#include <nanobind/nanobind.h>

namespace sluice::python {

/// 0 goes back to the default.
void setThreadCount(int count);
int threadCount();
/// Runs kernels on the OpenMP threads that `library` uses, by default on `count()` of them. Two
/// pools would spin on each other's cores.
void shareThreads(const char *library, nanobind::object count);

struct ShapeError : Error {
  using Error::Error;
};
/// For a bad id, offset or other value in a tensor.
struct OutOfRangeError : Error {
  using Error::Error;
};
void orThrow(SluiceStatus status, const SluiceContext &context);

/// Lets other threads run Python for one scope.
class WithoutGil {
public:
  WithoutGil() : state(PyEval_SaveThread()) {}
  WithoutGil(const WithoutGil &) = delete;
  ~WithoutGil();

private:
  PyThreadState *state;
};

/// This thread's.
SluiceContext &cpuContext();

/// It stays open until the process ends.
runtime::cuda::Context primaryContext(int device);
/// Each stream has its own error record, which the GIL guards.
SluiceContext &cudaContext(int device, void *stream);
/// Waits for its stream without the GIL, and throws what the kernels found.
void synchronize(int device, SluiceContext &context);
/// The same for all streams of every device that has been used.
void synchronizeAll();

/// Moves the context's count of skipped ids into that of the process.
void collectBadIds(SluiceContext &context);
/// Gives that count, and starts it again.
uint64_t takeBadIds();

} // namespace sluice::python
