#pragma once

#include "Loader/ElementTypes.h"
#include "Loader/Memory.h"

#include "llvm/ADT/APFloat.h"
#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/StringRef.h"

#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace sluice {

/// A dense row-major array in host memory, allocated or mapped from a file. Copies share it.
struct Tensor {
  /// The contents are unspecified.
  static Tensor allocate(DLDataType dtype, std::vector<int64_t> shape);

  /// In memory of its own.
  Tensor copy() const;

  size_t byteSize() const;
  llvm::StringRef bytes() const { return {data, byteSize()}; }
  /// Valid while this object is.
  DLTensor view() const;

  DLDataType dtype;
  std::vector<int64_t> shape;
  /// Read-only if it is mapped.
  char *data;
  std::shared_ptr<void> owner;
  /// 8 or 4 if it is known to be a packed table.
  int packedBits = 0;
};

struct NamedTensor {
  std::string name;
  Tensor tensor;
};

const ElementType &namesOf(DLDataType dtype);
inline llvm::StringRef typeName(DLDataType dtype) { return namesOf(dtype).own; }
/// As a graph spells it.
inline llvm::StringRef graphTypeName(DLDataType dtype) {
  return dtype.code == SLUICE_DL_BOOL ? "i1" : typeName(dtype);
}
bool isSameType(DLDataType lhs, DLDataType rhs);

/// Null for an integer or a bool.
const llvm::fltSemantics *floatFormatOf(DLDataType dtype);

/// A float type rounds `value` to nearest, and an integer type drops its fraction. Nothing if it is
/// outside the type's range.
std::optional<uint64_t> bitsInType(llvm::APFloat value, DLDataType dtype);

/// Such as `[?, 128]`.
std::string shapeText(llvm::ArrayRef<int64_t> shape);

} // namespace sluice
