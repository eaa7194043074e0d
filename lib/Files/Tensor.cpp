#include "Files/Tensor.h"
#include "Fail.h"

#include "llvm/ADT/APSInt.h"
#include "llvm/ADT/StringExtras.h"

using namespace llvm;

namespace sluice {

bool isSameType(DLDataType lhs, DLDataType rhs) {
  return lhs.code == rhs.code && lhs.bits == rhs.bits && lhs.lanes == rhs.lanes;
}

const ElementType &namesOf(DLDataType dtype) {
  for (const ElementType &names : elementTypes)
    if (isSameType(names.dtype, dtype))
      return names;
  fail("DLPack type code " + Twine(int(dtype.code)) + " with " + Twine(int(dtype.bits)) +
       " bits is not supported");
}

const fltSemantics *floatFormatOf(DLDataType dtype) {
  if (dtype.code == kDLBfloat)
    return &APFloat::BFloat();
  if (dtype.code != kDLFloat)
    return nullptr;
  if (dtype.bits == 16)
    return &APFloat::IEEEhalf();
  return dtype.bits == 32 ? &APFloat::IEEEsingle() : &APFloat::IEEEdouble();
}

std::optional<uint64_t> bitsInType(APFloat value, DLDataType dtype) {
  bool exactness = false;
  if (const fltSemantics *format = floatFormatOf(dtype)) {
    if ((value.convert(*format, APFloat::rmNearestTiesToEven, &exactness) & APFloat::opOverflow) !=
        0)
      return std::nullopt;
    return value.bitcastToAPInt().getZExtValue();
  }
  APSInt integer(dtype.code == SLUICE_DL_BOOL ? 1 : dtype.bits, dtype.code != kDLInt);
  if (value.convertToInteger(integer, APFloat::rmTowardZero, &exactness) == APFloat::opInvalidOp)
    return std::nullopt;
  return integer.getZExtValue();
}

std::string shapeText(ArrayRef<int64_t> shape) {
  auto text = [](int64_t extent) {
    return extent == SLUICE_DYNAMIC ? "?" : std::to_string(extent);
  };
  return "[" + join(map_range(shape, text), ", ") + "]";
}

Tensor Tensor::allocate(DLDataType dtype, std::vector<int64_t> shape) {
  std::optional<size_t> bytes = checkedByteSize(dtype, shape);
  std::shared_ptr<char> memory = bytes ? allocateTensorMemory(*bytes) : nullptr;
  if (!memory)
    fail("cannot allocate a tensor of " + typeName(dtype) + shapeText(shape));
  return {dtype, std::move(shape), memory.get(), memory};
}

Tensor Tensor::copy() const {
  Tensor own = allocate(dtype, shape);
  std::copy_n(data, byteSize(), own.data);
  own.packedBits = packedBits;
  return own;
}

size_t Tensor::byteSize() const { return checkedByteSize(dtype, shape).value_or(0); }

DLTensor Tensor::view() const {
  DLTensor tensor =
      sluice_tensor(data, dtype.code, dtype.bits, static_cast<int32_t>(shape.size()), shape.data());
  if (packedBits != 0)
    tensor.device.device_id = SLUICE_PACKED_TAG(packedBits);
  return tensor;
}

} // namespace sluice
