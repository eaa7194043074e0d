// The layouts that DLPack 1 added: versioned tensors, and the table of C functions through which a
// framework lends and makes tensors. Debian's header is older.
#pragma once

#include "sluice/abi.h"

namespace sluice::python::dlpack {

constexpr uint32_t majorVersion = 1;
constexpr uint64_t readOnlyFlag = 1;

struct Version {
  uint32_t major, minor;
};

struct Versioned {
  Version version;
  void *manager;
  void (*release)(Versioned *);
  uint64_t flags;
  DLTensor tensor;
};

/// Each function returns 0, or fails with a Python error set; `allocate` reports instead.
struct Exchange {
  using Report = void (*)(void *user, const char *kind, const char *message);

  Version version;
  const Exchange *older;
  int (*allocate)(DLTensor *prototype, Versioned **made, void *user, Report report);
  int (*share)(void *object, Versioned **shared);
  int (*adopt)(Versioned *tensor, void **object);
  /// May be null.
  int (*borrow)(void *object, DLTensor *borrowed);
  int (*currentStream)(DLDeviceType type, int32_t id, void **stream);
};

} // namespace sluice::python::dlpack
