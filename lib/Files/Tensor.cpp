#include "Files/Tensor.h"
#include "Fail.h"
#include "Program.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/MathExtras.h"

#include <cstdlib>
#include <sys/mman.h>

using namespace llvm;

namespace sluice {

ArrayRef<TypeNames> allTypeNames() {
  // NumPy has no bf16. The ml_dtypes package saves it as two raw bytes.
  static constexpr TypeNames names[] = {{{kDLFloat, 16, 1}, "f16", "f2", "F16"},
                                        {{kDLBfloat, 16, 1}, "bf16", "V2", "BF16"},
                                        {{kDLFloat, 32, 1}, "f32", "f4", "F32"},
                                        {{kDLFloat, 64, 1}, "f64", "f8", "F64"},
                                        {{kDLInt, 8, 1}, "i8", "i1", "I8"},
                                        {{kDLUInt, 8, 1}, "ui8", "u1", "U8"},
                                        {{kDLInt, 16, 1}, "i16", "i2", "I16"},
                                        {{kDLUInt, 16, 1}, "ui16", "u2", "U16"},
                                        {{kDLInt, 32, 1}, "i32", "i4", "I32"},
                                        {{kDLUInt, 32, 1}, "ui32", "u4", "U32"},
                                        {{kDLInt, 64, 1}, "i64", "i8", "I64"},
                                        {{kDLUInt, 64, 1}, "ui64", "u8", "U64"},
                                        {{SLUICE_DL_BOOL, 8, 1}, "bool", "b1", "BOOL"}};
  return names;
}

bool isSameType(DLDataType lhs, DLDataType rhs) {
  return lhs.code == rhs.code && lhs.bits == rhs.bits && lhs.lanes == rhs.lanes;
}

const TypeNames &namesOf(DLDataType dtype) {
  for (const TypeNames &names : allTypeNames())
    if (isSameType(names.dtype, dtype))
      return names;
  fail("DLPack type code " + Twine(int(dtype.code)) + " with " + Twine(int(dtype.bits)) +
       " bits is not supported");
}

std::string shapeText(ArrayRef<int64_t> shape) {
  auto text = [](int64_t extent) {
    return extent == SLUICE_DYNAMIC ? "?" : std::to_string(extent);
  };
  return "[" + join(map_range(shape, text), ", ") + "]";
}

std::optional<size_t> checkedByteSize(DLDataType dtype, ArrayRef<int64_t> shape) {
  uint64_t bytes = dtype.bits / 8;
  for (int64_t extent : shape) {
    if (extent < 0)
      return std::nullopt;
    bytes = SaturatingMultiply<uint64_t>(bytes, extent);
  }
  return bytes < runtime::sizeLimit ? std::optional(bytes) : std::nullopt;
}

Tensor Tensor::allocate(DLDataType dtype, std::vector<int64_t> shape) {
  constexpr size_t hugePage = 2 << 20, cacheLine = 64;
  std::optional<size_t> bytes = checkedByteSize(dtype, shape);
  size_t alignment = bytes >= 2 * hugePage ? hugePage : cacheLine;
  void *memory = bytes ? std::aligned_alloc(alignment, alignTo(*bytes + 1, alignment)) : nullptr;
  if (!memory)
    fail("cannot allocate a tensor of " + typeName(dtype) + shapeText(shape));
  if (alignment == hugePage)
    madvise(memory, *bytes, MADV_HUGEPAGE);
  return {dtype, std::move(shape), static_cast<char *>(memory), {memory, std::free}};
}

size_t Tensor::byteSize() const { return checkedByteSize(dtype, shape).value_or(0); }

DLTensor Tensor::view() const {
  return sluice_tensor(data, dtype.code, dtype.bits, static_cast<int32_t>(shape.size()),
                       shape.data());
}

} // namespace sluice
