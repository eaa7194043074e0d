#pragma once

#include "sluice/error.h"

#include "llvm/ADT/Twine.h"
#include "llvm/Support/Error.h"

namespace sluice {

/// LLVM is built without exceptions, so this must not be reached from one of its callbacks.
[[noreturn]] inline void fail(const llvm::Twine &message) { throw Error(message.str()); }

inline void orFail(llvm::Error error, const llvm::Twine &action) {
  if (error)
    fail("cannot " + action + ": " + llvm::toString(std::move(error)));
}

inline void orFail(std::error_code code, const llvm::Twine &action) {
  orFail(llvm::errorCodeToError(code), action);
}

template <typename T>
T orFail(llvm::Expected<T> result, const llvm::Twine &action) {
  orFail(result.takeError(), action);
  return std::move(*result);
}

} // namespace sluice
