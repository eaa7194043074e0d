// Changes to the calling thread's CUDA state that last for one scope.
#pragma once

#include "Cuda/Driver.h"
#include "Errors.h"

namespace sluice::runtime::cuda {

/// `action` completes "cannot ...".
inline SluiceStatus check(const Errors &errors, Result result, const char *action) {
  if (result == 0)
    return SLUICE_OK;
  return errors.fail(result == outOfMemory ? SLUICE_OUT_OF_MEMORY : SLUICE_DEVICE_ERROR,
                     "cannot %s: %s (CUDA error %d)", action, driver().describe(result), result);
}

/// Makes a context current, unless it is null.
class ContextScope {
public:
  explicit ContextScope(Context context)
      : isPushed(context && driver().cuCtxPushCurrent(context) == 0) {}
  ContextScope(const ContextScope &) = delete;
  ~ContextScope() {
    Context popped = nullptr;
    if (isPushed)
      driver().cuCtxPopCurrent(&popped);
  }

private:
  bool isPushed;
};

/// Lets one-time set-up allocate while a stream is being captured into a CUDA graph.
class SetUpScope {
public:
  SetUpScope() { driver().cuThreadExchangeStreamCaptureMode(&mode); }
  SetUpScope(const SetUpScope &) = delete;
  ~SetUpScope() { driver().cuThreadExchangeStreamCaptureMode(&mode); }

private:
  int mode = relaxedCapture;
};

} // namespace sluice::runtime::cuda
