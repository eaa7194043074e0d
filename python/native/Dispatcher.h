#pragma once

#include "Call.h"

#include <memory>
#include <string>
#include <unordered_map>

namespace sluice::python {

/// Finds the kernel for a function's arguments, without running Python once it has seen their like.
class Dispatcher {
public:
  /// `specialize(args, kwargs)` gives a kernel, and for each of its inputs the bits of a scalar, or
  /// the number of a tensor. Tensors count in the order of the arguments, through lists.
  explicit Dispatcher(nb::object specialize);
  Dispatcher(const Dispatcher &) = delete;
  ~Dispatcher();

  /// Has every dispatcher let go of its kernels.
  static void forgetAll();

  /// Gives `NotImplemented` if a tensor needs its framework's front end.
  nb::object run(const nb::tuple &args, const nb::dict &kwargs);

private:
  struct Binding {
    bool fits(Operands &tensors) const;

    Kernel kernel;
    std::vector<Source> sources;
  };
  using SharedBinding = std::shared_ptr<const Binding>;

  SharedBinding bind(const nb::tuple &args, const nb::dict &kwargs, size_t numTensors) const;

  nb::object specialize;
  /// By the tensors' types, ranks and devices and the other arguments' values.
  std::unordered_multimap<std::pmr::string, SharedBinding> bindings;
};

} // namespace sluice::python
