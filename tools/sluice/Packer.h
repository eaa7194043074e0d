#pragma once

#include "Run/Invocation.h"

#include "sluice/library.h"

#include <map>

namespace sluice {

/// How far the rows packed so far are from their exact values.
struct PackingError {
  double relativeRms() const;

  double largest = 0, errorSquares = 0, valueSquares = 0;
};

/// Packs rows of floats with `sluice.quantize`, which it compiles once for each type. An error is
/// the kernel's, and calls the rows 'table'.
class Packer {
public:
  explicit Packer(int bits) : bits(bits) {}

  int64_t packedWidth(DLDataType dtype, int64_t width);
  Tensor pack(const Tensor &rows, PackingError &error);

private:
  Invocation prepare(const Tensor &rows);

  int bits;
  std::map<llvm::StringRef, Library> libraryOfType;
};

} // namespace sluice
