#pragma once

#include "Run/Invocation.h"

#include "sluice/library.h"

#include <map>

namespace sluice {

/// How far the rows packed so far are from their exact values.
struct PackingError {
  /// One line.
  std::string describe(llvm::StringRef name, DLDataType dtype, llvm::ArrayRef<int64_t> shape,
                       llvm::ArrayRef<int64_t> packedShape) const;

  double largest = 0, errorSquares = 0, valueSquares = 0;
};

/// Packs rows of floats with `sluice.quantize`, which it compiles once for each type. An error is
/// the kernel's, and calls the rows 'table'.
class Packer {
public:
  explicit Packer(int bits) : bits(bits) {}

  int64_t packedWidth(DLDataType dtype, int64_t width);
  Tensor pack(const Tensor &rows, PackingError &error);
  /// The kernel's message, in terms of the whole table `name`, whose rows are called `unit`.
  static std::string reword(llvm::StringRef message, llvm::StringRef name, int64_t firstRow,
                            llvm::StringRef unit = "row");

private:
  Invocation prepare(const Tensor &rows);

  int bits;
  std::map<llvm::StringRef, Library> libraryOfType;
};

} // namespace sluice
