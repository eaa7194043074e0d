// Every element type, with what each format that Sluice reads calls it.
#pragma once

#include "sluice/abi.h"

#include <string_view>

namespace sluice {

struct ElementType {
  DLDataType dtype;
  std::string_view own, numpy, safetensors;
  /// Its `TensorProto.DataType`.
  int onnx;
};

/// NumPy has no bf16. The ml_dtypes package saves it as two raw bytes.
inline constexpr ElementType elementTypes[] = {{{kDLFloat, 16, 1}, "f16", "f2", "F16", 10},
                                               {{kDLBfloat, 16, 1}, "bf16", "V2", "BF16", 16},
                                               {{kDLFloat, 32, 1}, "f32", "f4", "F32", 1},
                                               {{kDLFloat, 64, 1}, "f64", "f8", "F64", 11},
                                               {{kDLInt, 8, 1}, "i8", "i1", "I8", 3},
                                               {{kDLUInt, 8, 1}, "ui8", "u1", "U8", 2},
                                               {{kDLInt, 16, 1}, "i16", "i2", "I16", 5},
                                               {{kDLUInt, 16, 1}, "ui16", "u2", "U16", 4},
                                               {{kDLInt, 32, 1}, "i32", "i4", "I32", 6},
                                               {{kDLUInt, 32, 1}, "ui32", "u4", "U32", 12},
                                               {{kDLInt, 64, 1}, "i64", "i8", "I64", 7},
                                               {{kDLUInt, 64, 1}, "ui64", "u8", "U64", 13},
                                               {{SLUICE_DL_BOOL, 8, 1}, "bool", "b1", "BOOL", 9}};

/// Before a table's name, the field of a `.safetensors` file's metadata that has its bits.
inline constexpr std::string_view bitsFieldPrefix = "sluice.bits.";

} // namespace sluice
