#pragma once

#include "Exchange.h"

#include <array>
#include <map>
#include <nanobind/nanobind.h>
#include <span>

namespace sluice::python {

namespace nb = nanobind;
class Framework;

/// A Python tensor, borrowed for one call. It has its own copy of the layout, which another thread
/// may change while the call runs.
class Operand {
public:
  Operand(const Framework &framework, nb::handle object);

  /// Valid until this object moves.
  const DLTensor &tensor();
  void setTensor(const DLTensor &tensor);
  /// False if a kernel needs a copy.
  bool hasUsableRows(bool isWritten) const;

  const Framework *framework;
  nb::object object;
  /// What keeps the memory alive, if the object alone does not.
  nb::object keeper;
  bool isReadOnly = false;
  /// Its memory does not hold its values as they are.
  bool isEncoded = false;

private:
  DLTensor described;
  int64_t shape[SLUICE_MAX_RANK], strides[SLUICE_MAX_RANK];
};

/// How to read and make the tensors of one Python type. `_frameworks.py` describes each.
class Framework {
public:
  /// Null if the type is no tensor.
  static const Framework *of(nb::handle type);

  explicit Framework(nb::handle description);

  /// True if a plain call would lose something: a gradient, or what a subclass does.
  bool needsItsFrontEnd(nb::handle tensor) const;
  /// True if a tracer may be at work, so that each tensor needs the description's `check_watched`.
  bool isWatched() const;
  void read(Operand &operand) const;
  /// Uninitialised. `finish` makes the framework's own object of it, once it is written.
  Operand allocate(DLDevice device, DLDataType dtype, std::span<int64_t> shape) const;
  nb::object finish(const Operand &result) const;

  /// True if it has a current stream, and allocates in that stream's order. Otherwise a call on a
  /// GPU uses the default stream.
  bool hasStreams() const { return exchange || !findStream.is_none(); }
  /// Without streams: true if it takes a result that is still being computed.
  bool takesPendingResults() const { return isPatient; }
  void *currentStream(DLDevice device) const;

  nb::object description;

private:
  void readLayout(Operand &operand) const;
  void readCapsule(Operand &operand) const;
  Operand allocateOwn(DLDevice device, DLDataType dtype, std::span<int64_t> shape) const;

  const dlpack::Exchange *exchange = nullptr;
  bool isNumPy, isOpaque, isPatient;
  nb::object tracksGradient, isRecording, isEncoded, lacksMemory, hasWatcher, findAllocator,
      findStream;
  /// By the arguments of `findAllocator`.
  mutable std::map<std::array<int, 4>, std::pair<nb::object, nb::object>> allocators;
};

} // namespace sluice::python
