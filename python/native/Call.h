// Calls an entry on Python tensors.
#pragma once

#include "Framework.h"

#include "sluice/library.h"
#include "sluice/model.h"

#include <memory_resource>
#include <vector>

namespace sluice::python {

/// Memory for the lists of one call, on the stack unless they are long. `malloc` would take a fifth
/// of a small call.
class Arena : public std::pmr::monotonic_buffer_resource {
public:
  Arena() : monotonic_buffer_resource(bytes, sizeof bytes) {}

private:
  std::byte bytes[8 << 10];
};
using Operands = std::pmr::vector<Operand>;

/// One entry of a loaded library.
struct Kernel {
  Library library;
  const SluiceEntry *entry;
  /// Set once a model's weights are open.
  std::shared_ptr<SluiceModel> model = {};
};

/// The place of an input among a call's tensors, or else the bits of a scalar, a shape or a model.
struct Source {
  static Source ofTensor(size_t number) { return {number, {}}; }
  /// `value` is an int for a scalar, and a sequence of them for a shape.
  static Source ofValue(const SluiceArgument &argument, nb::handle value);

  size_t tensor;
  std::vector<int64_t> words;
  const SluiceModel *model = nullptr;
};

/// `name` is for the error, and may be null.
Operand readTensor(const Framework &framework, nb::handle object, const char *name);
/// The same for any object. A tensor that needs its framework's front end is an error.
Operand readPlainTensor(nb::handle object, const char *name);

/// Gives the result, a tuple of them, or None. `out` is None, or their places in the same form.
nb::object call(const SluiceEntry &entry, std::span<const Source> sources, Operands &tensors,
                nb::handle out);

} // namespace sluice::python
